"""`--synthetic`: files are made to fit the old graph, and still tell a slip from a right migration."""

import pytest

RECORDS = """
def decode(record):
    parsed = tf.parse_single_example(record, {
        "png": tf.FixedLenFeature([], tf.string), "raw": tf.FixedLenFeature([], tf.string),
        "side": tf.FixedLenFeature([], tf.int64), "weights": tf.FixedLenFeature([2, 3], tf.float32),
        "tokens": tf.VarLenFeature(tf.int64)})
    image = tf.image.decode_png(parsed["png"], channels=1)
    image.set_shape([5, 7, 1])
    side = tf.to_int32(parsed["side"])
    sound = tf.reshape(tf.decode_raw(parsed["raw"], tf.int16), [side, side, 2])
    return image, tf.reshape(sound[:2, :2], [8]), parsed["weights"], parsed["tokens"]
"""
SEQUENCES = """
def decode(record):
    context, lists = tf.parse_single_sequence_example(
        record, {"id": tf.FixedLenFeature([], tf.int64)},
        {"steps": tf.FixedLenSequenceFeature([2], tf.float32)})
    return context["id"], tf.reduce_sum(lists["steps"], 0)
"""
LISTED = """
def decode(line):
    name, label = tf.decode_csv(line, [[""], [0]], field_delim=" ")
    image = tf.image.decode_jpeg(tf.read_file("/no/such/folder/" + name), channels=3)
    return tf.image.resize_images(image, [4, 4]), label
"""
WHOLE = "def decode(contents):\n    return tf.reshape(tf.image.decode_png(contents, 3), [6, 6, 3]), 1\n"
FIXED = "def decode(record):\n    return tf.reshape(tf.decode_raw(record, tf.uint8), [6]), 1\n"
GZIP = "options=tf.io.TFRecordOptions('GZIP')"

# The kinds of file, the decoder, the old reader and the new one.
FORMATS = {
    "records": (
        "TFRecord",
        RECORDS,
        f"TFRecordReader({GZIP})",
        "flat_map(lambda f: tf.data.TFRecordDataset(f, 'GZIP'))",
    ),
    "sequences": ("TFRecord", SEQUENCES, "TFRecordReader()", "flat_map(tf.data.TFRecordDataset)"),
    "list": (
        "CSV and image",
        LISTED,
        "TextLineReader(1)",
        "flat_map(lambda f: tf.data.TextLineDataset(f).skip(1))",
    ),
    "images": ("image", WHOLE, "WholeFileReader()", "map(tf.read_file)"),
    "fixed": (
        "fixed-length",
        FIXED,
        "FixedLengthRecordReader(6, 4)",
        "flat_map(lambda f: tf.data.FixedLengthRecordDataset(f, 6, 4))",
    ),
}


def programs(name):
    """Return the old and the new program that read a format."""
    _, decoder, reader, dataset = FORMATS[name]
    old = f"""
queue = tf.train.string_input_producer(tf.train.match_filenames_once("missing/part-*"), shuffle=False)
train(tf.train.batch(decode(tf.{reader}.read(queue)[1]), 4))
"""
    new = f"""
files = Dataset.from_tensor_slices(tf.matching_files("missing/part-*")).repeat()
train(first(files.{dataset}.map(decode).batch(4, True)))
"""
    return decoder + old, decoder + new


@pytest.mark.parametrize(
    ("name", "runtime"),
    [("sequences", "tf2"), ("images", "tf2"), ("sequences", "tf1")]
    + [pytest.param(name, "tf2", marks=pytest.mark.long) for name in ("records", "list", "fixed")]
    + [pytest.param("records", "py2", marks=pytest.mark.long)],
)
def test_each_format_is_made_up(compare, program, project, expect, name, runtime):
    result = compare(*map(program, programs(name)), runtime, synthetic=True)
    expect(result, "equivalent", f"The data was synthetic: {FORMATS[name][0]} files")
    assert result.pipelines[0].synthetic
    assert not (project / "missing").exists()


@pytest.mark.parametrize(
    ("find", "runtime"),
    [
        pytest.param("glob.glob", "tf2", marks=pytest.mark.long),
        pytest.param("tf.io.gfile.glob", "tf2", marks=pytest.mark.long),
        ("tf.gfile.Glob", "py2"),
    ],
)
def test_a_pattern_that_python_expands_gets_names(compare, program, expect, find, runtime):
    start = f"import glob\nFILES = {find}('missing/*-of-??.csv')\n"
    old = start + "train(tf.train.batch(parse(lines(FILES, shuffle=False)), 4))"
    new = start + "train(first(tf.data.TextLineDataset(FILES).repeat().map(parse).batch(4, True)))"
    expect(compare(program(old), program(new), runtime, synthetic=True), "equivalent", "CSV files")


@pytest.mark.parametrize(
    ("name", "edit", "reason"),
    [
        ("records", (", 'GZIP'", ""), "DataLossError"),
        pytest.param("fixed", ("6, 4)", "6, 10)"), "batch 1, field 0", marks=pytest.mark.long),
        ("images", ("missing/part", "other/part"), "NotFoundError"),
        pytest.param(
            "sequences",
            ("first(", "(lambda d: tf.data.make_initializable_iterator(d).get_next())("),
            "not initialized",
            marks=pytest.mark.long,
        ),
    ],
    ids=["compression", "header", "folder", "initializer"],
)
def test_a_slip_shows_on_synthetic_data(compare, program, expect, name, edit, reason):
    old, new = programs(name)
    expect(compare(program(old), program(new, *edit), synthetic=True), "different", reason)
