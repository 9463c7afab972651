"""The rates and prices of `tensorjt/plan/cost.py`, beside what this machine takes.

Each is measured on a made-up model in which it dominates. The file's other constants are
thresholds and sizes, which are judged by the other benchmarks.
"""

import numpy as np

import tensorjt as tjt
from benchmarks import common
from benchmarks.scaling import hidden_chain
from tensorjt.execute.runner import Cases
from tensorjt.plan import cost
from tensorjt.plan.query import Pattern, Query
from tensorjt.runtime.runners import new_runner


def best(work):
    work()
    return min(common.seconds(work) for _ in range(5))


def marginals_plans(net):
    core = tjt.compile(net).core
    return core.planner.plans(Query(variables=tuple(range(len(net.variables)))), Pattern())


def timed(plans, kind, in_logs=False):
    """A runner, its first call's seconds, and then its seconds for each case of a full block."""
    runner = new_runner(kind, plans.quick, in_logs, plans.options)
    (part,) = runner.parts(plans.tables)()
    cases = Cases(np.full((runner.block, plans.tables.graph.visible), -1, np.int8), None, None)

    def run():
        with np.errstate(all="ignore"):
            runner.run(part.inputs, cases)

    return runner, common.seconds(run), best(run) / runner.block


def dense_rates():
    rng = np.random.default_rng(0)
    square, cube = rng.random((600, 600)), rng.random((128, 128, 128))
    yield "MULTIPLY_ADD", best(lambda: square @ square) / 600**3
    yield "ENTRY", best(lambda: (cube.transpose(1, 0, 2) * cube).copy()) / (3 * cube.size)
    plans = marginals_plans(hidden_chain(100, 2))
    runner, _, _ = timed(plans, "dense")
    (part,) = runner.parts(plans.tables)()
    one = Cases(np.full((1, 200), -1), None, None)
    yield "DENSE_STEP", best(lambda: runner.run(part.inputs, one)) / len(runner.program.steps)


def packed_rates():
    thin, thick = (marginals_plans(hidden_chain(100, states)) for states in (3, 24))
    circuits = [plans.quick.circuit(narrows=True) for plans in (thin, thick)]
    (runner, compiling, few), (_, _, many) = timed(thin, "jitted"), timed(thick, "jitted")
    term, row = np.linalg.solve([[len(c.left), c.rows] for c in circuits], [few, many])
    yield from (("TERM", term), ("ROW", row), ("COMPILING", compiling))
    yield "JITTED_LOG_SLOWDOWN", timed(thick, "jitted", in_logs=True)[2] / many
    yield (
        "INSTRUCTION",
        timed(thin, "jitted for one")[2] / len(runner.function.interpreter.bytecode),
    )
    yield "JITTED_CALL", timed(marginals_plans(hidden_chain(1, 2)), "jitted for one")[2]
    wide = marginals_plans(hidden_chain(20, 100))
    runner, _, packed = timed(wide, "packed")
    yield "NUMPY_TERM", packed / len(runner.circuit.left)
    yield "NUMPY_LOG_SLOWDOWN", timed(wide, "packed", in_logs=True)[2] / packed
    yield "JITTING_SAVES", 1 - many / timed(thick, "dense")[2]


def planning_rates():
    net = hidden_chain(500, 3)
    yield "PLANNING", best(lambda: marginals_plans(hidden_chain(1, 2)).quick)
    yield "PLANNING_TABLE", best(lambda: marginals_plans(net).quick) / len(net.factors)
    executable = marginals_plans(net).quick
    yield (
        "PLANNING_STEP",
        common.seconds(lambda: executable.circuit(True)) / len(executable.program.steps),
    )
    rng, names = np.random.default_rng(0), [f"v{i}" for i in range(144)]
    links = [(names[i], names[j]) for i in range(144) for j in (i + 1, i + 12) if j < 144]
    field = tjt.MarkovNetwork(
        dict.fromkeys(names, 2), [tjt.Factors(links, tables=rng.random((len(links), 2, 2)))]
    )
    plans = marginals_plans(field)
    moves = plans.tuning_seconds / cost.SECONDS_PER_MOVE
    yield "SECONDS_PER_MOVE", common.seconds(lambda: plans.tuned(may_rewrite=False)) / moves
    with_jax, without = (common.process("-c", f"import {name}")[0] for name in ("jax", "numpy"))
    yield "IMPORTING_JAX", with_jax - without


def main():
    table = common.Table("Constant", "In the file", "Measured", "Measured over the file's")
    for rates in dense_rates, packed_rates, planning_rates:
        for name, measured in rates():
            value = getattr(cost, name)
            table.add(name, f"{value:.2g}", f"{measured:.2g}", measured / value)


if __name__ == "__main__":
    main()
