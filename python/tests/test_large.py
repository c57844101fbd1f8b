"""The shortcuts that only large tensors take."""

import numpy as np
import pytest

import tensorcmp


def draws(shape, dtype):
    noise = np.random.default_rng(0).standard_normal(1_000_003).astype(dtype)
    return np.resize(noise, shape)


@pytest.mark.parametrize("dtype, shape", [(np.float32, (8300, 4099)), (np.float16, (3001, 22_400))])
def test_a_transposed_file_reads_as_its_values_do(tmp_path, dtype, shape):
    expected = draws(shape, dtype)
    actual = np.asfortranarray(expected)
    wrong = [(0, 0), (1024, 1023), (2500, 3000), (shape[0] - 1, shape[1] - 1)]
    for k, index in enumerate(wrong):
        actual[index] += 100 - 10 * k
    np.save(tmp_path / "actual.npy", actual)
    report = tensorcmp.compare(tmp_path / "actual.npy", expected, criterion="exact").tensors[0]
    assert report.mismatches == len(wrong)
    assert [tuple(worst.index) for worst in report.worst] == wrong


@pytest.mark.parametrize("rows, is_sampled", [(1, True), (64, True), (256, False)])
def test_a_few_mismatches_are_placed_without_a_second_reading(rows, is_sampled):
    expected = draws((4100, 4096), np.float32)
    actual = expected.copy()
    actual[1024 : 1024 + rows, 256:384] += 3
    report = tensorcmp.compare(actual, expected)
    place = next(each for each in report.tensors[0].findings if each.code == "region")
    spans = [(span["start"], span["end"]) for span in place.evidence["spans"]]
    assert spans == [(1024, 1024 + rows), (256, 384)]
    assert place.evidence["complete"] != is_sampled
    assert ("; sampled: " in str(report)) == is_sampled
