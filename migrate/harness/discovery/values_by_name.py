"""Suggests a value from a name alone. Values are Python text, in the vocabulary of the probe's `stubs.py`."""

import re

PATH, FOLDER = "'made-up/{name}{suffix}'", "'made-up/{name}/'"
PATHS = "paths('made-up/{name}/*{suffix}')"
FEW_PATHS = PATHS + "[:3]"
SMALL_BATCH = "4"

# The first pattern that fits decides. They are searched in the name's words, joined by underscores.
_ROLES: list[tuple[str, list[str]]] = [
    (r"batch_?size|^bs$|^batch$|num_elements", [SMALL_BATCH, "2"]),
    (r"^(is|use|do|with|has|no|need|needs|allow|should|enable)_|^(random_(?!seed|state))", ["True", "False"]),
    (r"epoch", ["None", "2"]),
    (
        r"seed$|checkpoint|ckpt|restore|pretrain|^max_(steps|iter)|^hold_?out|^scope$|^sess|^coord",
        ["None", "1"],
    ),
    (r"thread|readers|workers|gpus|towers|clones|parallel", ["2", "1"]),
    (r"devices$|device_list$", ["['/cpu:0']"]),
    (r"device(_name)?$", ["'/cpu:0'"]),
    (r"skip|header|offset|shift", ["0", "1"]),
    (r"channel|^(c_dim|chns|nc|c|depth)$|_depth$", ["3", "1"]),
    (r"capacity", ["64"]),
    (r"min_(after|queue)|queue_min", ["16"]),
    (r"(dirs|folders)$", ["['made-up/{name}/a', 'made-up/{name}/b']"]),
    (r"(dir|directory|folder|root|home)(_?(path|name))?$", [FOLDER]),
    (r"pattern|glob", ["'made-up/{name}/*{suffix}'"]),
    (r"^(num|n|nb|nrof|number)_(of_)?(class|label|categor)|class(es)?_(num|count)|classes$", ["10"]),
    (r"^(num|n|nb|nrof|number|total)(_|$)|_(num|count)$|^count$", ["4", "38", "2"]),
    (
        r"label.*(s|list)$|^(labels?|y|ys|targets)$|^y_|_y$|ids$|indices$|lengths$",
        ["labels()", PATHS, "numbers()"],
    ),
    (r"(file_?list|list_?file|data_?list|_txt|_csv)$|^list$", [PATHS, "'made-up/{name}.txt'", "anything()"]),
    (r"(files|file_?names|paths|records|shards)(_\w+|\d)?$|(list|names|fns)(_?\d)?$", [PATHS, PATH]),
    (r"file|path|record|^fn$|fname|csv|^(src|source|url)$", [PATH, FEW_PATHS, FOLDER]),
    (r"shape|dims$", ["[32, 48, 3]", "[32, 48]", "32", "[32, 32, 3]"]),
    # A swap of height and width shows only if they differ.
    (r"width|(^|_)w$|cols", ["48", "32", "64"]),
    (r"height|(^|_)h$|rows|side|resolution", ["32", "64"]),
    (r"size", ["32", "(32, 48)", "[32, 48, 3]", "4"]),
    (r"mean", ["np.float32([104, 116, 122])", "0.5"]),
    (
        r"^(train|training|shuffle|shuffled|augment|augmentation|distort\w*|normali[sz]e|flip|mirror|eval\w*|test|"
        r"testing|debug|verbose|one_?hot|one_pass|crop|resize)$|_(flip|training|train|shuffle|aug)$",
        ["True", "False"],
    ),
    (r"mode|split|subset|phase|(^|_)set$|stage", ["'train'", "'test'"]),
    (r"format", ["'NHWC'", "'jpg'"]),
    (r"rate|ratio|prob|std|scale|weight|fraction|factor|delta|percent", ["0.5", "1", "2"]),
    (r"len|steps|dim|frames|length|window|stride", ["4", "32"]),
    (
        r"^(args|arg|a|config|conf|cfg|opts?|options|params?|pr|hp|hps|hparams|flags|settings)$",
        ["anything()"],
    ),
    (r"image|img|mask", [PATHS, "numbers(8, 8, 3)", PATH]),
    (
        r"^(x|xs|features|data|inputs?)$|^x_|_x$|_data$",
        ["numbers(8, 8, 3)", "numbers(6)", PATHS, "np.arange(400) % 23"],
    ),
    (r"name|prefix|suffix|type|key", ["'train'", "'0'"]),
]
UNKNOWN = ["anything()", "4", PATH, PATHS, "False", "None"]


def by_name(name: str) -> list[str]:
    """Return the values that a name suggests, the likeliest first. Empty if the name says nothing."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().strip("_")
    return next((values for pattern, values in _ROLES if re.search(pattern, words)), [])
