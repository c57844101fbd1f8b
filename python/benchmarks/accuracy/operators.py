"""`check` on torch's operators against themselves, where any failure is a false alarm.

It uses the samples of torch's own tests, which import `expecttest`.
"""

import argparse
import importlib
import itertools
import warnings
from collections import Counter
from typing import Any

import torch

import tensorcmp


def outcome(operator: Any, sample: Any) -> tuple[str, str]:
    def call(first: Any, others: Any, keywords: Any) -> Any:
        return operator(first, *others, **keywords)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            tensorcmp.check(call, call, (sample.input, sample.args, sample.kwargs), vary=False)
        except tensorcmp.MismatchError as error:
            return "fail", str(error)
        except (TypeError, ValueError) as error:
            return "usage error", str(error)
    said = [str(x.message) for x in caught if x.category is tensorcmp.WeakPassWarning]
    return ("warn", said[0]) if said else ("pass", "")


def report(samples: int, verbose: bool) -> None:
    operators = importlib.import_module("torch.testing._internal.common_methods_invocations").op_db
    counts = Counter[str]()
    for operator, dtype in itertools.product(operators, (torch.float32, torch.bfloat16)):
        if dtype not in operator.supported_dtypes("cpu"):
            continue
        for sample in itertools.islice(operator.sample_inputs("cpu", dtype), samples):
            kind, said = outcome(operator, sample)
            counts[kind] += 1
            if verbose and kind != "pass":
                print(f"{kind}: {operator.full_name} {dtype}: {said.splitlines()[0]}")
    print(f"{counts.total():,} samples:", ", ".join(f"{n:,} {k}" for k, n in counts.most_common()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10, help="for each operator and type")
    parser.add_argument("--verbose", action="store_true", help="list each that does not pass")
    options = parser.parse_args()
    torch.set_num_threads(1)
    report(options.samples, options.verbose)
