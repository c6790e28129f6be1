from tests.support.published import fail


def test_status_groups_failures_and_ranks_blockers(services, builder):
    for name, subject in (("a", "torch"), ("b", "torch"), ("c", "jax")):
        fail(services, name, "missing-build-dependency", subject=subject, log="\x1b[2Jwiped?\n")
    fail(services, "d", "timeout")
    status = builder.json("status")
    assert [(row["cause"], row["count"]) for row in status["failures"]] == [
        ("missing-build-dependency", 3),
        ("timeout", 1),
    ]
    assert [row["subject"] for row in status["blockers"]] == ["torch", "jax"]
    assert "torch" in builder("status").stdout
    assert builder("logs", "a").stdout == "\\x1b[2Jwiped?\n"
    builder("retry", "--cause", "timeout", "--queue")
    assert [job["name"] for job in builder.json("status")["jobs"]] == ["d"]
