"""Spells input code so that it runs on TensorFlow 2 as it did on 1.15."""
