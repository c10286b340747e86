"""The calls outside the project that are understood, and what each does. Any other call is unknown."""

import re
import sys
from enum import Enum, auto
from functools import cache
from pathlib import Path


class Effect(Enum):
    """Something that a call does besides computing a value from its arguments."""

    __hash__ = object.__hash__  # Enum's own is Python code, and these are hashed millions of times.

    RANDOM = auto()
    SEEDED = auto()
    PY_FUNC = auto()
    SUMMARY = auto()
    COLLECTION = auto()
    VARIABLE = auto()
    TABLE = auto()
    LOOKUP = auto()  # Uses a table, wherever that was made.
    PLACEHOLDER = auto()
    ASSERT = auto()
    CHECKS = auto()  # An op that builds assertions about the size of its input.
    OUTPUT = auto()  # An op that prints, writes a file or reads the clock.
    SESSION = auto()
    PRINT = auto()
    PYTHON_RANDOM = auto()
    SYSTEM = auto()  # Python code that uses files, the environment or the clock.
    GPU = auto()
    STREAM = auto()  # Takes the next element of a queue or iterator.
    GRAPH = auto()  # Asks the graph for what it holds, which may be anything.
    CACHE = auto()  # Keeps its result for the next call.
    CHOICE = auto()  # tf.cond and its kin, which unwrap a list of one outside a map, but not inside.
    CONTROL_FLOW = auto()  # A one-shot iterator copies its ops, and gets their result wrong or refuses them.
    UNKNOWN = auto()  # A call that is in no table, and could not be followed.


_PURE_LAYERS = r"(?!.*\.(flatten|Flatten|one_hot_encoding|arg_scope|softmax|\w*[pP]ool\w*)$)"
_EFFECTS = {
    r"tf\.(?!.*(set_random_seed|set_seed|stateless_|initializer))"
    r".*(random|truncated_normal|multinomial|dropout|candidate_sampler|sampled_softmax_loss|nce_loss"
    r"|fractional_\w+_pool|sample_distorted_bounding_box|distributions\.).*": Effect.RANDOM,
    r"tf\.(.*\.)?(py_func|py_function|numpy_function)": Effect.PY_FUNC,
    r"tf\.(summary\.(scalar|image|histogram|audio|text|tensor_summary)"
    r"|(.*\.)?(scalar|image|histogram|audio)_summary)": Effect.SUMMARY,
    r"tf\.(add_to_collections?|losses\.\w+)": Effect.COLLECTION,
    r"tf\.(.*\.)?(Variable|get_variable|get_local_variable|model_variable|local_variable|\w*global_step"
    r"|assign|assign_add|assign_sub|scatter_(nd_)?(update|add|sub|mul|div|min|max)|count_up_to"
    r"|backend\.(\w*variable|zeros|ones|eye|update\w*)"
    r"|make_template|input_layer|linear_model|\w+_partitioned_variables)": Effect.VARIABLE,
    rf"{_PURE_LAYERS}(tf\.(.*\.)?(layers|metrics)\.\w+|(tf\.contrib\.slim|tf_slim)\."
    r"(conv\w+|fully_connected|batch_norm|separable_conv\w+|variable))": Effect.VARIABLE,
    r"tf\.(.*\.)?(\w*HashTable\w*|\w*VocabularyTable|\w+_table_from_\w+)": Effect.TABLE,
    r"tf\.(.*\.)?(placeholder\w*|sparse_placeholder|learning_phase|in_train_phase)": Effect.PLACEHOLDER,
    r"tf\.(.*\.)?(Assert|assert_\w+|check_numerics|verify_tensor_all_finite)": Effect.ASSERT,
    r"tf\.(.*\.)?([Pp]rint|write_file|timestamp)": Effect.OUTPUT,
    r"tf\.(.*\.)?(\w*Session|Supervisor|start_queue_runners)": Effect.SESSION,
    r"tf\.(.*\.)?(get_collection(_ref)?|(all|global|local|model|trainable)_variables|get_variables\w*"
    r"|import_graph_def)": Effect.GRAPH,
    r"tf\.(.*\.)?(cond|case|switch_case|smart_cond)": Effect.CHOICE,
    r"tf\.(.*\.)?(cond|case|switch_case|while_loop|map_fn|scan|fold[lr]|TensorArray"
    r"|decode_image|rot90)": Effect.CONTROL_FLOW,
    r"tf\.(.*\.)?(random_crop|(crop|pad)_to_bounding_box)": Effect.CHECKS,
    r"tf\.sg_producer_func": Effect.STREAM,
    r"(numpy\.)?random\..*": Effect.PYTHON_RANDOM,
    r"builtins\.print|(tf\.)?logging\.\w+|sys\.std(out|err)\.write": Effect.PRINT,
    r"builtins\.(open|input)|(os(?!\.path\.(join|split\w*|\w+name)$)|io|glob|shutil|subprocess|time)\..*"
    r"|numpy\.(load\w*|save\w*|fromfile|genfromtxt)|tf\.(io\.)?gfile\..*": Effect.SYSTEM,
}
# Names that TensorFlow had dropped by 1.15, and what they became.
_RENAMED = {
    "tf.pack": "tf.stack",
    "tf.unpack": "tf.unstack",
    "tf.mul": "tf.multiply",
    "tf.sub": "tf.subtract",
    "tf.neg": "tf.negative",
    "tf.select": "tf.where",
    "tf.inv": "tf.reciprocal",
    "tf.complex_abs": "tf.abs",
    "tf.concat_v2": "tf.concat",
    "tf.batch_matmul": "tf.matmul",
    "tf.image.per_image_whitening": "tf.image.per_image_standardization",
}
_RUNS_UNSEEN_CODE = {f"builtins.{name}" for name in ("eval", "exec", "execfile", "__import__")}
# These build no graph.
_WITHOUT_TENSORFLOW = {
    *sys.stdlib_module_names,
    *("__builtin__", "cPickle", "ConfigParser", "Queue", "StringIO", "cStringIO", "urllib2", "builtins"),
    *("numpy", "scipy", "pandas", "sklearn", "skimage", "h5py", "PIL", "cv2", "imageio", "librosa", "nltk"),
    *("matplotlib", "pylab", "seaborn", "IPython", "tqdm", "progressbar", "termcolor", "yaml", "six"),
    *("absl", "gflags", "click", "easydict", "google", "requests", "joblib", "future", "past"),
    *("colorama", "colorlog", "glog", "setproctitle", "psutil", "pkg_resources", "ipdb", "rarfile", "lmdb"),
    *("soundfile", "scikits", "obspy", "nibabel", "SimpleITK", "pycocotools", "shapely", "captcha", "caffe"),
    *("natsort", "terminaltables", "tabulate", "prettytable", "texttable", "png", "magic", "billiard"),
    *(
        "moviepy",
        "skvideo",
        "pydub",
        "python_speech_features",
        "editdistance",
        "Levenshtein",
        "jieba",
        "spacy",
    ),
    *("gensim", "networkx", "sympy", "numba", "Cython", "lxml", "bs4", "dateutil", "pytz", "docopt", "munch"),
    *("ujson", "simplejson", "toml", "dill", "unidecode", "inflect", "pydicom", "netCDF4", "tables", "wget"),
} - {"importlib", "imp", "runpy"}

# A method of an object that cannot be seen is judged by its name.
METHOD_EFFECTS = {
    **dict.fromkeys(("run", "eval"), Effect.SESSION),
    **dict.fromkeys(("get_next", "dequeue", "dequeue_many", "dequeue_up_to"), Effect.STREAM),
    **dict.fromkeys(("assign", "assign_add", "assign_sub", "minimize", "apply_gradients"), Effect.VARIABLE),
    **dict.fromkeys(("get_collection", "get_tensor_by_name", "get_operation_by_name"), Effect.GRAPH),
    "add_to_collection": Effect.COLLECTION,
    "lookup": Effect.LOOKUP,
}
# Of tensors, shapes, strings, containers and arrays. They leave their object's contents as they are.
READING_METHODS = frozenset(
    """set_shape get_shape as_list is_compatible_with assert_is_compatible_with assert_has_rank with_rank
    with_rank_at_least is_fully_defined num_elements concatenate merge_with lookup
    format join split rsplit strip lstrip rstrip lower upper startswith endswith replace encode decode find
    splitlines zfill items keys values iteritems iterkeys itervalues get has_key copy index count list_items
    astype reshape tolist transpose flatten ravel squeeze mean std sum min max dot item _asdict _replace
    """.split()  # noqa: SIM905
)
LOADS_ARRAYS = re.compile(
    r"numpy\.(load|loadtxt|genfromtxt|fromfile|frombuffer|fromstring|memmap)|.*\.(loadmat|imread)"
    r"|h5py\.File|pandas\.read_\w+|.*\.(load_data|read_data_sets)"
)
# Names that are given to a call beside its functions: dtypes, enumerations and flags.
TF_CONSTANTS = re.compile(
    r"tf\.(u?int\d+|b?float\d+|complex\d+|double|half|bool|string|newaxis|.*\b[A-Z_]{2,}\b.*)"
)
# Decorators that change nothing about what a function builds.
PLAIN_DECORATORS = re.compile(
    r"builtins\.(staticmethod|classmethod|property)|abc\..*|functools\.wraps|contextlib\.contextmanager"
    r"|(tf|tf_slim)\..*(add_arg_scope|do_not_convert)"
)


@cache
def effects_of(name: str) -> frozenset[Effect]:
    """Return what a call of the dotted name does besides computing. That is UNKNOWN unless a table has it."""
    if found := frozenset(effect for key, effect in _EFFECTS.items() if re.fullmatch(key, name)):
        return found
    if builds_no_graph(name) and name not in _RUNS_UNSEEN_CODE:
        return frozenset()
    name = _RENAMED.get(name, re.sub(r"^tf_slim\.", "tf.contrib.slim.", name))
    return tensorflow_calls().get(name, frozenset([Effect.UNKNOWN]))


@cache
def tensorflow_calls() -> dict[str, frozenset[Effect]]:
    """Return the effects of each TensorFlow function in the generated `library_calls.txt`."""
    text = Path(__file__).with_name("library_calls.txt").read_text("utf-8")
    calls: dict[str, frozenset[Effect]] = {}
    for heading, names in re.findall(r"\[(.*)\]([^\[]*)", text):
        package, *words = heading.split()
        effects = frozenset(Effect[word] for word in words)
        calls |= {f"{package}.{name}": effects for name in names.split()}
    return calls


def builds_no_graph(name: str) -> bool:
    """Whether the dotted name belongs to a library that is known to build no TensorFlow ops."""
    return name.partition(".")[0] in _WITHOUT_TENSORFLOW
