"""The rules of the comparison: all that it takes on trust.

Each names two forms that count as the same, and the reason. `tests/harness/fixtures/graph_rules.txt` has a
program in both forms for each, which is run, and a mutant, which must not match. Whatever no rule covers
has to be the same op, with the same attributes, on the same inputs.
"""

from enum import Enum


class Rule(Enum):
    """The value is what counts as the same, and why."""

    # Sources and stages: `queues.py`, `datasets.py` and `stages.py`.
    SLICES = (
        "A producer, and `from_tensor_slices` or `range`.",
        "Each counts through the rows once in an epoch. An item is the row at that index.",
    )
    SHUFFLE_ALL = (
        "A producer's shuffle, and a `shuffle` ahead of `repeat` whose buffer holds every row.",
        "Each gives every order of an epoch the same chance, anew in each epoch.",
    )
    SHUFFLE = (
        "A shuffling queue, and a `shuffle` whose buffer is no smaller than `min_after_dequeue`.",
        "The queue promises a choice among that many. How many more it holds depends on timing.",
    )
    MIXED_ALREADY = (
        "A further shuffle of rows that are shuffled whole in each epoch, and none. Neither has a seed.",
        "Every order of an epoch is as likely as before. Only two epochs could mingle.",
    )
    REPEAT = (
        "`num_epochs`, and `repeat` before or after a read, a filter or an `unbatch`.",
        "Those stages keep nothing from one element to the next.",
    )
    CACHE = (
        "A `cache` ahead of `repeat`, and none.",
        "Nothing before it shuffles, draws or reads a variable, so each epoch would compute the same again.",
    )
    WHOLE_BATCHES = (
        "`repeat` before `batch`, and after it where the batch size divides the number of rows.",
        "No batch then spans two epochs, and none is left short.",
    )
    RESTART = (
        "An iterator that is read to its end and initialized again, and `repeat` as its last step.",
        "Each pass starts at the source. Without a seed, it also draws afresh.",
    )
    READ = (
        "A reader, and its record dataset under `flat_map`, with `skip` for header lines.",
        "Each gives a file's records in order. `probe/odd_files.py` finds files that they read otherwise.",
    )
    KEY = (
        "A reader's key, and the file's name joined to the number that `enumerate` gives inside `flat_map`.",
        "Lines count from 1, with the header, and records of a fixed length from 0.",
    )
    WHOLE_FILE = ("`WholeFileReader`, and `read_file` in a map.", "Each gives the bytes of the named file.")
    READ_UP_TO = (
        "`read_up_to`, and `batch` inside `flat_map`.",
        "Neither takes records from two files at once.",
    )
    READERS = (
        "A join of N readers on one queue, and `interleave` with a cycle of N.",
        "Each record comes once, from N open files. Taking turns is an order that the threads may give.",
    )
    VARIANTS = (
        "A join whose branches compute differently, and `switch_case` on the example's number.",
        "Any thread may take any example, so taking turns is one of the outcomes.",
    )
    MIX = (
        "A join of separate sources, and `sample_from_datasets` with equal weights.",
        "Each source keeps its order, and all run to their end.",
    )
    ZIP = (
        "One enqueue that reads several queues, and `zip`.",
        "Each takes one element from every source, and ends with the shortest.",
    )
    MAP = (
        "The ops between two queues, and a `map` anywhere among the shuffles and repeats.",
        "They see one element at a time, and draw afresh for each. Seeds and Python are tied to their place.",
    )
    FILTER = ("An enqueue under a condition, and `filter`.", "Each drops the elements that fail the test.")
    BATCH = (
        "`dequeue_many` and `batch` with `drop_remainder`; `dequeue_up_to` and `batch` without.",
        "Each stacks successive elements. An endless input has no remainder.",
    )
    FUSED = (
        "`map_and_batch` or `shuffle_and_repeat`, and its two steps.",
        "TensorFlow defines each as those steps.",
    )
    PADDING = (
        "A padding queue, and `padded_batch` with the elements' own shapes and the default values.",
        "Each pads the unknown sizes to the batch's longest, with zeros or empty text.",
    )
    UNBATCH = ("`enqueue_many`, and `unbatch`.", "Each hands on the rows of an element in order.")
    REBATCH = (
        "`batch` followed by `unbatch`, or the reverse on full batches of one size, and neither.",
        "No element is dropped, and none changes its place.",
    )
    BUCKETS = (
        "A queue for each bucket, and `group_by_window` that batches each window.",
        "Each collects the examples of one key in order, and gives a batch when it is full.",
    )
    PREFETCH = (
        "A plain queue, `prefetch`, or options that keep the order, and nothing.",
        "They hand on each element unchanged, in order.",
    )
    # Values: `values.py`, `folding.py`, `parsing.py`, `control_flow.py` and `rowwise.py`.
    ALIAS = (
        "`identity` or `ensure_shape`, and its input.",
        "The value is the same. Static shapes are compared where the program takes the batch.",
    )
    NEUTRAL = (
        "Adding or subtracting 0, or multiplying by 1, and nothing.",
        "The value is the same. `random.uniform` builds these on 1.15, and leaves them out on 2.x.",
    )
    CLIP = (
        "`ClipByValue` between constants, and `Maximum` followed by `Minimum`.",
        "They are `saturate_cast` on 2.x and on 1.15.",
    )
    WHOLE_AXIS = (
        "A `Slice` of size -1 on an axis, and one of that axis' known size.",
        "Both start at 0 and take all. They are `crop_to_bounding_box` on 1.15 and on 2.x.",
    )
    PIXELS = (
        "The assertion that an image has pixels, and none. `central_crop` builds one that only a map runs.",
        "It changes no value, and no decoder gives an empty image.",
    )
    CONSTANT = (
        "An op on constants or on a static shape, and its result.",
        "Only exact ops are worked out: on whole numbers, truth values, and the layout of an array.",
    )
    FILE_LIST = (
        "The variable of `match_filenames_once`, and `matching_files`.",
        "The variable is local, and its initializer is that op.",
    )
    TABLE = (
        "Two tables that are initialized alike.",
        "A table of this kind never changes, so its name does not matter.",
    )
    SPARSE = (
        "A sparse tensor kept in a map by handle, and one that is serialized.",
        "Each is unpacked to the same three parts, with the batch as the first axis.",
    )
    FEATURE = (
        "A feature from any op that parses examples.",
        "It depends only on the record, the key, the type, the shape and the default.",
    )
    CHOICE = (
        "`Switch` and `Merge`, and `If`.",
        "They are TensorFlow's two forms of `tf.cond`, outside a map and inside one.",
    )
    DECODE_IMAGE = (
        "A choice among the decoders for JPEG, PNG, GIF and BMP, and the op `DecodeImage`.",
        "They are `decode_image` on 1.15 and on 2.x. Each goes by the first bytes, or else fails.",
    )
    LOOP = (
        "The ops of a loop's frame, and `While`.",
        "They are the two forms of `tf.while_loop`: the same start, step and test for each variable.",
    )
    TENSOR_LIST = (
        "The ops of a `TensorArray`, and those of a tensor list.",
        "They are its two forms, outside a map and inside one.",
    )
    SEEDS = (
        "Random ops with other seeds, if the same ones have a seed, and the same ones share it.",
        "A seed's value picks one stream of draws among equals. Sharing it keeps two ops in step.",
    )
    PYTHON = (
        "Two `py_func` ops whose functions have the same code and values.",
        "Both run in the same order of elements, and in parallel only if the old one did.",
    )
    ROWWISE = (
        "An op on a whole batch that treats each row alone, and the batch of that op's results.",
        "No row's result depends on another row, or on a draw.",
    )
    DRAWS = (
        "An unseeded draw with a row for each example of a batch, and a draw for each example.",
        "Every entry is drawn by itself.",
    )
    IMAGES = (
        "A crop, a choice or a change of contrast on one image, and its spelling for a batch.",
        "A run of indices is a slice, `where` is `cond`, and contrast scales the distance from the mean.",
    )
