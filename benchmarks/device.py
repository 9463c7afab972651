"""The checks and the standard job on whatever device JAX has. It needs no peer and no data.

The answers are checked against the NumPy backend. A case must at least write and read each
intermediate entry once, and the bandwidth is that of a large copy on the device.
"""

import jax
import numpy as np

import tensorjt as tjt
from benchmarks import common
from tensorjt.plan.query import Query

TOLERANCE = {"float64": 1e-9, "float32": 1e-3}


def bandwidth():
    """Bytes a second, read and written."""
    values, add = jax.numpy.ones(2**26, "float32"), jax.jit(lambda x: x + 1, donate_argnums=0)

    def once():
        nonlocal values
        values = add(values).block_until_ready()

    return 2 * values.nbytes / min(common.seconds(once) for _ in range(10))


def bytes_per_case(jt, codes):
    """The least traffic: each packed row written and read, and each dense step's tensors."""
    query = Query(variables=tuple(range(len(jt.targets))))
    decision = jt.core.planner.preview(query, jt.encoder.encode(tjt.Codes(codes)), jt.core.tables)
    circuit = decision.runner.executable.circuit(narrows=False)
    dense = sum(step.form.entries for step in circuit.dense.steps)
    return (2 * len(circuit.counts) + dense) * np.dtype(jt.core.options.dtype).itemsize


def check(jt, codes, tolerance):
    batch, reference = tjt.Codes(codes[:8]), tjt.compile(jt.model, backend="numpy")
    ours, expected = jt.marginals(batch), reference.marginals(batch)
    np.testing.assert_allclose(ours.probabilities, expected.probabilities, atol=tolerance)
    np.testing.assert_allclose(ours.log_evidence, expected.log_evidence, tolerance / 100, tolerance)


def resident_rate(jt, codes, tolerance):
    """Through `jt.jax`, with the cases and their marginals staying on the device."""
    with jax.enable_x64(True):
        marginals = jax.jit(jt.jax.specialise(zeros=True).marginals)
        arguments = jax.device_put((jt.params, codes))
        found, expected = marginals(*arguments), jt.marginals(tjt.Codes(codes[:8]))
        for name, rows in found.items():
            np.testing.assert_allclose(rows[:8], expected[name], atol=tolerance)
        runs = (
            common.seconds(lambda: jax.block_until_ready(marginals(*arguments))) for _ in range(3)
        )
        return len(codes) / min(runs)


def main():
    default = common.TWELVE if common.DATA.is_dir() else ["example"]
    names, most = common.parser(__doc__, default).parse_args().networks, bandwidth()
    print(f"{jax.local_devices()}, {most / 1e9:.0f} GB/s\n")
    table = common.Table(
        "Network", "dtype", "Host call, cases/s", "On the device, cases/s", "Share of the bandwidth"
    )
    for name in names:
        net = tjt.example() if name == "example" else tjt.load(common.model_path(name))
        codes = common.draw_codes(net, 4 * common.rows_for(net))
        for dtype, tolerance in TOLERANCE.items():
            jt = tjt.compile(net, dtype=dtype, backend="jax")
            check(jt, codes, tolerance)
            rate = common.batch_rate(jt.marginals, codes)
            resident = resident_rate(jt, codes[: max(int(rate), 8)], tolerance)
            table.add(name, dtype, rate, resident, resident * bytes_per_case(jt, codes) / most)


if __name__ == "__main__":
    main()
