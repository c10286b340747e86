"""Says why an interpreter could not import TensorFlow, and what to do about it."""

import re
import signal

# The exit status of `probe/boot.py` for a TensorFlow that is too old.
_TOO_OLD = 86
# Words in the error, and what cures it.
_CURES = {
    "Descriptors cannot": "this TensorFlow needs an older protobuf: pip install 'protobuf<3.21'",
    "np_dtypes.py": "this TensorFlow needs an older NumPy: pip install 'numpy<2.6'",
}


def explain(log: str, exit_code: int, flag: str) -> str:
    """Return why the import failed and what to do, worded to follow the interpreter's path.

    `log` is its standard error, and `flag` the option that names an interpreter.
    """
    advice = f"name the project's interpreter with {flag}"
    last_line = log.strip().rpartition("\n")[2][:300]
    if exit_code == _TOO_OLD:
        return f"{last_line}; {advice}"
    if exit_code == -signal.SIGILL:
        return (
            "dies of SIGILL when it imports TensorFlow: that build needs instructions, such as AVX, "
            "that this processor or its emulation lacks; use another build or machine"
        )
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", log)
    if exit_code < 0:
        cause = f"signal {signal.Signals(-exit_code).name}"
    else:
        cause = errors[-1][:300] if errors else last_line or f"exit status {exit_code}"
    cure = next((cure for sign, cure in _CURES.items() if sign in log), advice)
    return f"cannot import TensorFlow ({cause}); {cure}"
