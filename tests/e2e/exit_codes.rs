//! Every state of a case, with its JUnit element and its exit code.

use crate::sandbox::{Sandbox, fault, list, pairs};

const CASE: &str = "s/pair[a=0,b=1]";
const FLOOR: &str = "expect.min = 40";
const WAIVER: &str = "[[waiver]]\nlink = 'G0->G1'\nmin = 20\nuntil = 2999-01-01\nreason = 'cable'";

#[derive(Clone, Default)]
struct Row {
    /// The test's further keys.
    test: &'static str,
    /// What happens on the link of `CASE`.
    fault: &'static str,
    flags: &'static str,
    /// The test's keys when the baseline was recorded, if there is one.
    recorded: Option<&'static str>,
    suite: &'static str,
    id: Option<&'static str>,
}

fn check(row: Row, verdict: &str, marks: &[&str], element: &str, code: i32) {
    let host = "[[test]]\nname = 'host'\ntransfers = '1 1 (C0->C0->C0)'\nexpect.min = 1\n";
    let (sandbox, id) = (Sandbox::new(), row.id.unwrap_or(CASE));
    if let Some(recorded) = row.recorded {
        sandbox.write("s.toml", pairs(recorded) + host).record();
    }
    sandbox.write("suite.toml", row.suite).write("s.toml", pairs(row.test) + host);
    sandbox.machine(&if row.fault.is_empty() { String::new() } else { fault("G0->G1", row.fault) });
    sandbox
        .simulate(&format!("{} {}", row.flags, if row.recorded.is_some() { "--baseline base.json" } else { "" }))
        .exits(code);

    let (case, results, junit) = (sandbox.case(id), sandbox.results(), sandbox.junit());
    assert_eq!(
        (case["verdict"].as_str(), list(&case["marks"])),
        (Some(verdict), &marks.iter().map(|&mark| mark.into()).collect::<Vec<_>>()[..])
    );
    assert!(verdict == "pass" || !list(&case["reasons"]).is_empty());
    assert!(junit.contains(&(id.to_owned(), element.to_owned())), "{junit:?}");
    let ids: Vec<&str> = list(&results["runs"]).iter().map(|run| run["id"].as_str().unwrap()).collect();
    assert_eq!(junit.iter().map(|(name, _)| name).collect::<Vec<_>>(), ids, "one testcase for each case");
    assert_eq!(results["complete"], true);
}

macro_rules! table {
    ($($name:ident: { $($field:ident: $value:expr),* } => $verdict:literal $marks:tt $element:literal $code:literal;)*) => {$(
        #[test]
        fn $name() {
            check(Row { $($field: $value,)* ..Row::default() }, $verdict, &$marks, $element, $code);
        }
    )*};
}

const HALF_AT_FIRST: &str = "factor = 0.5\nattempts = [1]";
/// Attempts so far apart that ten of them cannot tell a drop of about 10%, or of about 29%, from none.
const ERRATIC: &str = "factor = 0.6\nattempts = [1, 3]";
const VERY_ERRATIC: &str = "factor = 0.18\nattempts = [1, 3]";

table! {
    pass: { test: FLOOR } => "pass" [] "passed" 0;
    pass_at_exactly_the_limit: { test: "expect = { min = 48, max = 48 }" } => "pass" [] "passed" 0;
    unchecked: {} => "pass" ["unchecked"] "passed" 0;
    unchecked_denied: { flags: "--deny unchecked" } => "pass" ["unchecked"] "failure" 1;
    unlimited_on_purpose: { test: "expect.min = 'none'", flags: "--deny unchecked" } => "pass" [] "passed" 0;
    checked_by_the_baseline: { recorded: Some(""), flags: "--deny unchecked,new" } => "pass" [] "passed" 0;
    new: { test: FLOOR, recorded: Some("when = false") } => "pass" ["new"] "passed" 0;
    new_denied: { test: FLOOR, recorded: Some("when = false"), flags: "--deny new" } => "pass" ["new"] "failure" 1;
    flaky: { test: FLOOR, fault: HALF_AT_FIRST, flags: "--retries 2" } => "flaky" [] "passed" 0;
    flaky_denied: { test: FLOOR, fault: HALF_AT_FIRST, flags: "--retries 1 --deny flaky" } => "flaky" [] "failure" 1;
    flaky_over_rounds: { test: FLOOR, fault: HALF_AT_FIRST, flags: "--repeat 3" } => "flaky" [] "passed" 0;
    waived: { test: FLOOR, fault: "factor = 0.5", suite: WAIVER } => "waived" [] "passed" 0;
    waived_denied: { test: FLOOR, fault: "factor = 0.5", suite: WAIVER, flags: "--deny waived" } => "waived" [] "failure" 1;
    skipped: { test: "when = 'gpus > 3'", id: Some("s/pair") } => "skipped" [] "skipped" 0;
    skipped_denied: { test: "when = 'gpus > 3'", id: Some("s/pair"), flags: "--deny skipped" } => "skipped" [] "failure" 1;
    too_slow: { test: FLOOR, fault: HALF_AT_FIRST } => "fail" [] "failure" 1;
    too_slow_on_every_retry: { test: FLOOR, fault: "factor = 0.5", flags: "--retries 2" } => "fail" [] "failure" 1;
    dead_link: { test: FLOOR, fault: "factor = 0" } => "fail" [] "failure" 1;
    too_fast: { test: "expect.max = 50", fault: "factor = 1.1" } => "fail" [] "failure" 1;
    too_slow_over_the_wall_clock: { test: "expect.wall_min = 40", fault: "factor = 0.5" } => "fail" [] "failure" 1;
    regressed_above_its_floor: { test: FLOOR, fault: "factor = 0.872", recorded: Some(FLOOR) } => "fail" [] "failure" 1;
    regressed_is_not_retried_into_a_pass:
        { fault: "factor = 0.8\nattempts = [1, 2, 3]", recorded: Some(""), flags: "--retries 5" } => "fail" [] "failure" 1;
    corrupt_is_not_retried_into_a_pass:
        { test: FLOOR, fault: "kind = 'corrupt'\nattempts = [1]", flags: "--retries 3 --repeat 2", suite: WAIVER } => "fail" [] "failure" 1;
    require_is_false: { test: "require = 'gpus == 8'", id: Some("s/pair") } => "fail" [] "failure" 1;
    no_longer_planned: { test: "when = 'gpus > 3'", recorded: Some("") } => "fail" ["missing"] "failure" 1;
    not_comparable: { test: "size = '64M'", recorded: Some("") } => "fail" [] "failure" 1;
    crash: { test: FLOOR, fault: "kind = 'crash'", suite: WAIVER, flags: "--retries 1" } => "error" [] "error" 3;
    time_out: { fault: "kind = 'hang'", flags: "--timeout 2s" } => "error" [] "error" 3;
    impossible_figure: { test: FLOOR, fault: "factor = 1000" } => "error" [] "error" 3;
    inconclusive: { fault: ERRATIC, recorded: Some("") } => "inconclusive" [] "error" 3;
    inconclusive_allowed: { fault: ERRATIC, recorded: Some(""), flags: "--allow inconclusive" } => "inconclusive" [] "passed" 0;
    inconclusive_but_too_deep_to_allow:
        { fault: VERY_ERRATIC, recorded: Some(""), flags: "--allow inconclusive" } => "inconclusive" [] "error" 3;
    a_failure_outranks_an_error: { test: "expect.min = 99", fault: "kind = 'crash'" } => "error" [] "error" 1;
}

#[test]
fn a_suite_that_measures_nothing_is_bad_input() {
    let sandbox = Sandbox::with_scenario(&pairs("when = 'gpus > 3'"));
    sandbox.simulate("").exits(2).says("every test is skipped").says("gpus = 3");
    sandbox.assert_reports_incomplete();
    sandbox.write("empty/notes.txt", "").run("run empty --simulate m.toml").exits(2).says("nothing to measure");
}

#[test]
fn a_false_require_is_not_lost_to_a_filter() {
    Sandbox::with_scenario(&pairs("require = 'gpus == 8'"))
        .simulate("--filter 's/pair[a=7,*'")
        .exits(1)
        .says("gpus = 3");
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    Sandbox::with_scenario(&pairs(FLOOR)).write("file", "").simulate("--out file/below").exits(3).says("cannot write");
}
