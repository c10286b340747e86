"""Plans the tf.data form of each pipeline: model in, edits out."""
