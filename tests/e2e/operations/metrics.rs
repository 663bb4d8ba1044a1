//! `metrics.prom` and the shipped alert rules, against Prometheus's own tools.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use itertools::Itertools;

use crate::sandbox::{Sandbox, fault, pairs, project};

const METRICS: &str = "reports/latest/metrics.prom";
const HOSTILE: &str = "a\"} 1\n# \\n \\\" {{ x }} é\u{1b}[31m";

fn tool(name: &str) -> String {
    let folder =
        std::env::var("TB_TEST_MONITORING").expect("TB_TEST_MONITORING is not set; see .ci/install-monitoring");
    format!("'{folder}/{name}'")
}

fn value(metrics: &str, series: &str) -> Option<f64> {
    metrics.lines().find_map(|line| line.strip_prefix("tb_suite_")?.strip_prefix(series)?.trim().parse().ok())
}

/// A red run whose tag and host have hostile names.
fn hostile() -> Sandbox {
    let sandbox = Sandbox::with_scenario(&pairs(&format!("tags = [{}]\nexpect.min = 40", serde_json::json!(HOSTILE))));
    sandbox.machine("fault = [{ device = 'G1', factor = 0.5, celsius = 99 }]");
    let name = shlex::try_quote(HOSTILE).unwrap();
    sandbox.simulate(&format!("--tag {name} --host {name}")).exits(1);
    sandbox
}

#[test]
fn the_metrics_hold_the_verdict_the_time_and_the_slow_link() {
    let sandbox = Sandbox::with_scenario(&pairs("expect.min = 40"));
    sandbox.machine(&fault("G0->G2", "factor = 0.5")).simulate("").exits(1);
    let metrics = sandbox.read(METRICS);
    let started = humantime::parse_rfc3339(sandbox.results()["started"].as_str().unwrap()).unwrap();
    for (series, expected) in [
        (r#"verdict{suite="all",verdict="failed"}"#, Some(1.0)),
        (r#"verdict{suite="all",verdict="passed"}"#, Some(0.0)),
        (r#"cases{suite="all",state="pass"}"#, Some(5.0)),
        (r#"link_slow{suite="all",link="G0->G2"}"#, Some(1.0)),
        (r#"link_slow{suite="all",link="G2->G0"}"#, None),
        (r#"link_bytes_per_second{suite="all",link="G0->G2",executor="G"}"#, Some(24e9)),
        (
            r#"start_time_seconds{suite="all"}"#,
            Some(started.duration_since(std::time::UNIX_EPOCH).unwrap().as_secs_f64()),
        ),
    ] {
        assert_eq!(value(&metrics, series), expected, "{series} in {metrics}");
    }
}

#[test]
fn a_refused_run_leaves_no_pass_and_keeps_its_suite() {
    let sandbox = Sandbox::with_scenario(&pairs("tags = ['health']"));
    sandbox.simulate("--tag health").exits(0);
    sandbox.write("s.toml", "nonsense").simulate("--tag health").exits(2);
    assert_eq!(value(&sandbox.read(METRICS), r#"verdict{suite="health",verdict="incomplete"}"#), Some(1.0));
}

#[test]
fn the_series_of_a_large_machine_are_bounded() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    sandbox.write("m.toml", "gpus = 34").simulate("").exits(0);
    assert_eq!(sandbox.read(METRICS).matches("tb_suite_link_bytes_per_second{").count(), 1024);
}

#[test]
#[ignore = "needs promtool and node_exporter; see .ci/install-monitoring"]
fn promtool_accepts_hostile_names_and_node_exporter_serves_them() {
    let sandbox = hostile();
    sandbox.shell(&format!("{} check metrics <{METRICS}", tool("promtool"))).exits(0);
    let flags = "--collector.disable-defaults --collector.textfile --collector.textfile.directory reports/latest";
    let mut exporter = sandbox
        .start_shell(&format!("exec {} {flags} --web.listen-address 127.0.0.1:0", tool("prometheus-node-exporter")));
    let mut log = BufReader::new(exporter.stderr.take().unwrap()).lines().map(Result::unwrap);
    let address = log.find_map(|line| Some(line.split_once("msg=\"Listening on\" address=")?.1.to_owned())).unwrap();
    let (mut connection, mut served) = (TcpStream::connect(address).unwrap(), String::new());
    connection
        .write_all(b"GET /metrics HTTP/1.0\r\n\r\n")
        .and_then(|()| connection.read_to_string(&mut served))
        .unwrap();
    exporter.kill().and_then(|()| exporter.wait()).unwrap();
    let count = |text: &str| text.lines().filter(|line| line.starts_with("tb_suite_")).count();
    assert!(served.contains("\nnode_textfile_scrape_error 0\n") && served.contains("tb_suite_device_temperature"));
    assert_eq!(count(&served), count(&sandbox.read(METRICS)));
}

/// Feeds the real metrics of a run to the rules, as if they had been scraped for 26 hours since it started.
#[test]
#[ignore = "needs promtool; see .ci/install-monitoring"]
fn each_alert_fires_on_the_run_that_it_is_for() {
    let sandbox = Sandbox::with_scenario(&pairs("tags = ['health']\nexpect.min = 40"));
    let rules = project("docs/recipes/alerts.yml").display().to_string();
    sandbox.shell(&format!("{} check rules '{rules}'", tool("promtool"))).exits(0);
    let fires = |time: &str, alerts: &[&str]| {
        let metrics = sandbox.read(METRICS);
        let series = metrics.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let (series, value) = line.rsplit_once(' ').unwrap();
            let value = if series.contains("_time_seconds") { "0" } else { value };
            serde_json::json!({ "series": series, "values": format!("{value}+0x400") })
        });
        let firing =
            alerts.iter().map(|name| serde_json::json!({ "labels": format!("{{alertname=\"{name}\"}}"), "value": 1 }));
        let query = serde_json::json!({
            "expr": "count by (alertname) (ALERTS{alertstate='firing'})", "eval_time": time, "exp_samples": firing.collect_vec(),
        });
        let test =
            serde_json::json!({ "interval": "4m", "input_series": series.collect_vec(), "promql_expr_test": [query] });
        let file = serde_json::json!({ "rule_files": [rules], "evaluation_interval": "4m", "tests": [test] });
        sandbox
            .write("test.yml", file.to_string())
            .shell(&format!("{} test rules test.yml", tool("promtool")))
            .exits(0);
    };
    sandbox.simulate("--tag health").exits(0);
    fires("2h", &[]);
    fires("26h", &["TbSuiteStale"]);
    sandbox.machine(&fault("G0->G1", "factor = 0.5")).simulate("--tag health").exits(1);
    fires("4m", &["TbSuiteFailed"]);
    sandbox.machine(&fault("G0->G1", "kind = 'crash'")).simulate("--tag health").exits(3);
    fires("2h", &["TbSuiteCouldNotMeasure"]);
    sandbox.write("s.toml", "nonsense").simulate("--tag health").exits(2);
    fires("8m", &[]);
    fires("20m", &["TbSuiteIncomplete"]);
    sandbox.write(METRICS, "tb_suite_device_errors{suite=\"all\",device=\"G3\",counter=\"pcie_replays\"} 4112");
    fires("4m", &["TbSuiteCorrectedErrors"]);
}
