import numpy as np
import pandas as pd
import pytest

from neutralcvx import InputError
from neutralcvx.plots import (
    method_styles,
    plot_convergence,
    plot_curves,
    plot_performance_profile,
    plot_predictions,
    plot_solve_times,
    plot_tradeoff,
    shared_legend,
)

SCORES = pd.DataFrame(
    [
        ("mine", 0.0, "1", 0.0, 0.6, False),
        ("mine", 0.0, "2", 0.2, 0.8, True),
        ("mine", 0.0, "pooled", 9.0, 9.0, None),
        ("mine", 0.5, "1", 0.4, 0.9, False),
        ("mine", 0.5, "2", 0.4, 0.9, False),
        ("LR", np.nan, "1", 0.5, 0.95, None),
    ],
    columns=["method", "value", "fold", "eta_hat", "accuracy", "repaired"],
)
RUNS = pd.DataFrame(
    [
        ("a", 0.0, "fast", "converged", 1.0, 0.0, 1.0),
        ("b", 0.1, "fast", "converged", 0.5, 0.0, 2.0),
        ("a", 0.0, "slow", "converged", 1.0, 0.0, 4.0),
        ("b", 0.1, "slow", "time_limit", 0.5, 0.0, 20.0),
        ("a", 0.0, "bad", "converged", 1.1, 0.0, 0.1),
        ("b", 0.1, "bad", "error", np.nan, np.nan, np.nan),
    ],
    columns=["problem", "eta", "solver", "status", "objective", "violation", "seconds"],
)


def lines(ax):
    return {line.get_label(): line.get_xydata() for line in ax.lines}


def test_tradeoff_draws_fold_means_their_spread_and_repairs():
    ax = plot_tradeoff(SCORES)
    np.testing.assert_allclose(lines(ax)["mine"], [[0.1, 0.7], [0.4, 0.9]])
    np.testing.assert_allclose(lines(ax)["LR"], [[0.5, 0.95]])
    np.testing.assert_allclose(lines(ax)["repaired"], [[0.1, 0.7]])
    horizontal_bar = ax.collections[0].get_segments()[0]
    assert np.ptp(horizontal_bar[:, 0]) == pytest.approx(2 * np.std([0, 0.2], ddof=1))


def test_curves_and_predictions_draw_the_table():
    ax = plot_curves(SCORES.iloc[:5], x="value", y="accuracy")
    np.testing.assert_allclose(lines(ax)["mine"], [[0, 0.7], [0.5, 0.9]])
    ax = plot_predictions(pd.DataFrame({"prediction": [1, 2], "target": [3, 5]}), diagonal=True)
    np.testing.assert_array_equal(ax.collections[0].get_offsets(), [[1, 3], [2, 5]])


def test_profile_counts_failures_and_poor_optima_as_never_solved():
    drawn = lines(plot_performance_profile(RUNS))
    np.testing.assert_allclose(drawn["fast"], [[1, 1], [6, 1]])
    np.testing.assert_allclose(drawn["slow"], [[1, 0], [4, 0.5], [6, 0.5]])
    np.testing.assert_allclose(drawn["bad"], [[1, 0], [6, 0]])


@pytest.mark.parametrize("solvers", [["fast", "slow", "bad"], ["slow"]])
def test_solve_times_show_every_run(solvers):
    runs = RUNS[RUNS["solver"].isin(solvers)]
    ax = plot_solve_times(runs)
    np.testing.assert_allclose(lines(ax)["slow"], [[0, 4], [0.1, np.nan]])
    (strip,) = ax.child_axes
    n_timed = sum(np.isfinite(line.get_ydata()).sum() for line in ax.lines)
    assert n_timed + sum(len(line.get_xdata()) for line in strip.lines) == len(runs)
    ax.figure.draw_without_rendering()
    assert strip.bbox.y0 > ax.bbox.y1
    assert strip.get_xlim() == ax.get_xlim()
    assert ax.get_ylim()[1] < 20


def test_another_column_can_hold_the_times_and_a_missing_time_is_not_solved():
    runs = RUNS.assign(reached=[3.0, np.nan, 1.5, 9.0, 0.1, np.nan]).drop(columns="seconds")
    ax = plot_solve_times(runs, time="reached")
    np.testing.assert_allclose(lines(ax)["fast"], [[0, 3], [0.1, np.nan]])
    assert [len(line.get_xdata()) for line in ax.child_axes[0].lines] == [1, 1, 2]
    drawn = lines(plot_performance_profile(runs, time="reached"))
    np.testing.assert_allclose(drawn["fast"], [[1, 0], [2, 0.5], [3, 0.5]])


def test_a_run_that_reached_the_accuracy_counts_however_it_ended():
    runs = RUNS.assign(status="stalled", cpu_to_accuracy=2.0)
    ax = plot_solve_times(runs, time="cpu_to_accuracy")
    np.testing.assert_allclose(lines(ax)["fast"], [[0, 2], [0.1, 2]])
    assert "seconds" in ax.get_ylabel()


def test_runs_that_all_failed_leave_no_time_scale():
    ax = plot_solve_times(RUNS.assign(status="error"))
    ax.figure.draw_without_rendering()
    assert len(ax.get_yticks()) == 0
    assert ax.get_xlim()[0] < 0 < 0.1 < ax.get_xlim()[1]


def test_convergence_marks_unsolved_runs_beyond_the_time_axis():
    history = pd.DataFrame(
        [("done", 1, 0.1, 2.0), ("done", 2, 0.2, 1.0), ("slow", 1, 5, 1.5), ("stuck", 0, 0, 9.0)],
        columns=["solver", "iteration", "seconds", "objective"],
    ).assign(violation=0.0)
    ax = plot_convergence(history, unsolved=["slow", "stuck", "crashed"])
    (strip,) = ax.child_axes
    ax.figure.draw_without_rendering()
    assert strip.bbox.x0 > ax.bbox.x1
    assert [line.get_ydata()[0] for line in strip.lines] == [0.5, 8, 8]
    assert ax.get_legend_handles_labels()[1] == ["done", "slow", "stuck", "crashed"]


@pytest.mark.parametrize("name", ["$\\oops{$", "_hidden", "<b>", 7])
def test_any_name_reaches_the_legend_as_text(name):
    scores, runs = SCORES.iloc[3:5].assign(method=name), RUNS.iloc[:2].assign(solver=name)
    for ax in (plot_tradeoff(scores), plot_solve_times(runs), plot_performance_profile(runs)):
        shared_legend(ax.figure)
        ax.figure.draw_without_rendering()
        (text,) = ax.figure.legends[0].get_texts()
        assert text.get_text().replace("\\$", "$").endswith(str(name))


def test_known_methods_keep_their_look_and_no_two_share_one():
    styles = method_styles(["VN", "SCP", "PR", "LR", *range(40)])
    assert len({tuple(style.values()) for style in styles.values()}) == 44
    assert styles["PR"] == method_styles(["PR"])["PR"]
    few = pd.DataFrame(method_styles(["new", "VN", "PR", "newer"]).values())
    assert few.nunique().tolist() == [4, 4, 4]


def test_wrong_tables_are_refused():
    with pytest.raises(InputError) as caught:
        plot_tradeoff(SCORES, x="npi")
    assert caught.value.parameter == "table"
    with pytest.raises(InputError) as caught:
        plot_tradeoff(SCORES.assign(case=[1, 1, 1, 2, 2, 2]))
    assert caught.value.parameter == "table"
    with pytest.raises(InputError) as caught:
        plot_solve_times(RUNS.assign(eta=0.0))
    assert caught.value.parameter == "table"
    with pytest.raises(InputError) as caught:
        plot_performance_profile(RUNS.iloc[:0])
    assert caught.value.parameter == "table"
