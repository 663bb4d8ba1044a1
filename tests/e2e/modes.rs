//! One fault, one verdict: every fault that the simulator has, in every mode of the gate.

use itertools::Itertools;

use self::Mode::*;
use crate::sandbox::{Outcome, Sandbox, pairs, project};

#[derive(Debug, Clone, Copy, PartialEq, strum::VariantArray)]
enum Mode {
    Plain,
    Repeated,
    Retried,
    FailFast,
    Baseline,
    Against,
    History,
    BurnIn,
    Ranks,
    Fleet,
    Judge,
    Compare,
    Failed,
    Bisect,
    Signoff,
}

struct Row {
    /// The keys of a fault, beside `link = 'G0->G1'`.
    keys: &'static str,
    /// Why a mode cannot see it.
    blind: fn(Mode) -> Option<&'static str>,
}

fn never(_: Mode) -> Option<&'static str> {
    None
}

fn without_a_clock(mode: Mode) -> Option<&'static str> {
    (mode != BurnIn).then_some("the fault comes with time under load, and only a burn-in lets that pass")
}

fn with_one_attempt(mode: Mode) -> Option<&'static str> {
    (![Repeated, BurnIn].contains(&mode)).then_some("the first attempt is healthy, and nothing asks for a second")
}

const ROWS: [Row; 15] = [
    Row { keys: "factor = 0.7", blind: never },
    Row { keys: "factor = 0.001", blind: never },
    Row { keys: "factor = 0.7, exe = 'G'", blind: never },
    Row { keys: "factor = 1e6", blind: never },
    Row { keys: "kind = 'corrupt'", blind: never },
    Row { keys: "kind = 'crash'", blind: never },
    Row { keys: "kind = 'hang'", blind: never },
    Row { keys: "calls = ['copy_peer'], from_size = '1M', to_size = '1G', factor = 0.7", blind: never },
    Row { keys: "calls = ['copy_peer'], every_sample = 5, factor = 0.5", blind: never },
    Row { keys: "calls = ['copy_peer'], kind = 'leak'", blind: never },
    Row { keys: "factor = 0.5, every = 2", blind: with_one_attempt },
    Row { keys: "factor = 0.5, spares = '20%', attempts = [2, 3, 4, 5, 6]", blind: with_one_attempt },
    Row { keys: "fade = '12%'", blind: without_a_clock },
    Row { keys: "kind = 'corrupt', at = '10m'", blind: without_a_clock },
    Row { keys: "device = 'G1', factor = 1, celsius = 105, after = '10m'", blind: without_a_clock },
];

/// The modes that compare get no limit, so that it is the comparison that finds the fault.
fn outcome(mode: Mode, fault: &str) -> Outcome {
    let limit =
        if [Baseline, Against, History, Fleet, Compare, Bisect, Signoff].contains(&mode) { "'none'" } else { "40" };
    // A deadline is as much longer as an attempt is meant to take.
    let (timeout, attempts, duration) = match fault.contains("hang") {
        true => ("--timeout 1s", "", "2s"),
        false => ("", "options.num_iterations = -10", "1h"),
    };
    let statistic = if fault.contains("every_sample") { "expect.statistic = 'p99'" } else { "" };
    let mut scenario = pairs(&format!("expect.min = {limit}\n{attempts}\n{statistic}"));
    if fault.contains("calls") {
        let call = "[{ call = 'copy_peer', src = 'G{{ a }}', exe = 'G{{ a }}', dst = 'G{{ b }}' }]";
        scenario = scenario.replace("'1 8 (G{{ a }}->G{{ a }}->G{{ b }})'", call);
    }
    let sandbox = Sandbox::with_scenario(&scenario);
    let ranks = if mode == Ranks { "ranks = 2" } else { "" };
    sandbox.write("good.toml", "gpus = 3").write("m.toml", format!("gpus = 3\n{ranks}\nsimulate.fault = [{fault}]"));
    let run = |flags: &str| sandbox.simulate(&format!("{flags} {timeout}"));
    let healthy = |flags: &str| drop(sandbox.run(&format!("run s.toml --simulate good.toml {flags}")).exits(0));
    match mode {
        Plain | Ranks => run(""),
        Repeated => run("--repeat 6"),
        Retried => run("--retries 2"),
        FailFast => run("--fail-fast"),
        Against => run("--against simulate=good.toml"),
        BurnIn => run(&format!("--duration {duration}")),
        Baseline => {
            healthy("--repeat 5 --out good");
            sandbox.run("baseline save good --to base.json").exits(0);
            run("--baseline base.json")
        }
        History => {
            healthy("--history h.db --allow first_run");
            run("--history h.db")
        }
        Fleet => {
            (1..=3).for_each(|host| healthy(&format!("--host n{host} --out hosts/n{host}")));
            run("--host n4 --out hosts/n4");
            sandbox.run("fleet hosts --hosts 4")
        }
        Judge => {
            run("--out first");
            sandbox.run("judge first")
        }
        Compare => {
            healthy("--out good");
            run("--out later");
            sandbox.run("compare good later")
        }
        Failed => {
            sandbox.write("bad.toml", "gpus = 3\nsimulate.fault = [{ link = 'G0->G1', factor = 0.1 }]");
            sandbox.run("run s.toml --simulate bad.toml --out first").exits(1);
            run("--failed first")
        }
        Signoff => {
            sandbox.write("platforms/ours.toml", "when = 'gpus > 0'");
            run("--against simulate=good.toml --out lab");
            sandbox.run("signoff lab --models ours")
        }
        Bisect => sandbox.run(&format!("bisect s.toml --builds simulate=good.toml simulate=m.toml {timeout}")),
    }
}

const FABRIC_FAULTS: [&str; 2] = ["switch = 's1', factor = 0.6", "switch = 's1', uplinks = true, factor = 0.6"];

/// The rows above are faults of one host. These take a cluster, so only the modes that take a topology can see them.
fn outcomes_in_a_cluster(fault: &str) -> [Outcome; 9] {
    let (sandbox, cluster) = (Sandbox::new(), "hosts = 'n[0-7]'\ngpus = 1\nnics = 1");
    sandbox.write("good.toml", cluster).write("m.toml", format!("{cluster}\nsimulate.fault = [{{ {fault} }}]"));
    sandbox.write("t.conf", (0..4).map(|at| format!("SwitchName=s{at} Nodes=n[{}-{}]", 2 * at, 2 * at + 1)).join("\n"));
    let scenario = project("scenarios/cluster/gpu-direct.toml");
    let run = |flags| sandbox.run(&format!("run '{}' --simulate m.toml --topology t.conf {flags}", scenario.display()));
    [
        run("--out first"),
        run("--repeat 3"),
        run("--retries 2"),
        run("--fail-fast"),
        run("--against simulate=good.toml"),
        run("--duration 20s"),
        run("--failed first"),
        sandbox.run("judge first"),
        sandbox.run("fleet first"),
    ]
}

#[test]
fn a_switch_is_named_in_every_mode_that_takes_a_topology() {
    for outcome in FABRIC_FAULTS.into_iter().flat_map(outcomes_in_a_cluster) {
        outcome.exits(1).says("switch s1");
    }
}

#[test]
fn a_healthy_host_is_green_in_every_mode() {
    <Mode as strum::VariantArray>::VARIANTS.iter().for_each(|mode| drop(outcome(*mode, "").exits(0)));
}

#[test]
fn every_fault_is_red_and_named_in_every_mode_that_can_see_it() {
    let cells = ROWS.iter().cartesian_product(<Mode as strum::VariantArray>::VARIANTS);
    let wrong = cells.filter_map(|(Row { keys, blind }, mode)| {
        let place = if keys.contains("device") { "" } else { "link = 'G0->G1', " };
        let Outcome { code, stdout, .. } = outcome(*mode, &format!("{{ {place}{keys} }}"));
        let names = ["G0->G1:", "G0 -> G1", "on G0->G1", "pair[a=0,b=1]", "G1 throttled"];
        let is_right = match blind(*mode) {
            Some(_) => code == 0,
            None => [1, 3].contains(&code) && names.iter().any(|name| stdout.contains(name)),
        };
        (!is_right).then(|| format!("{keys} in {mode:?}: exit {code}\n{stdout}"))
    });
    assert_eq!(wrong.collect_vec().join("\n"), "");
}

/// Whoever adds a command, a flag of `run` or a key of a fault must give it a column or a row, or list it here.
#[test]
fn nothing_is_left_out_of_the_matrix() {
    let (sandbox, matrix) = (Sandbox::new(), include_str!("modes.rs").split("#[test]").next().unwrap());
    let no_modes = "init import selftest plan machine platform legacy options schema completions man help --help --label --gpus \
                    --no-verify --interactive --alone --wait --filter --exclude --tag --set --platform --size --option \
                    --dialect --rocm --cpu-only --storage --version --env-options --all-numa-nodes \
                    --overwrite-files --overwrite-block-devices --max-regression --deny --csv --verbose";
    let help = sandbox.run("--help").stdout + &sandbox.run("run --help").stdout;
    let names = regex_lite::Regex::new(r"(?m)^  (?:-\w, |    )?((?:--)?[a-z][a-z-]+)(?: |$)").unwrap();
    let names = names.captures_iter(&help).map(|found| found[1].to_owned()).collect_vec();
    let is_placed = |name: &&String| matrix.contains(*name) || no_modes.split(' ').contains(&name.as_str());
    assert!(names.len() > 40, "{names:?}");
    assert_eq!(names.iter().filter(|name| !is_placed(name)).collect_vec(), Vec::<&String>::new());

    let refusal = sandbox.write("m.toml", "simulate.fault = [{ unknown = 1 }]").run("plan s.toml --machine m.toml");
    let keys = refusal.stderr.lines().find(|line| line.contains("celsius")).unwrap().split('`').skip(3).step_by(2);
    assert_eq!(keys.filter(|key| !matrix.contains(&format!("{key} = "))).collect_vec(), Vec::<&str>::new());
}
