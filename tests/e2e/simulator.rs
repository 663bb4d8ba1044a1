//! The simulator's noise is what its keys say.

use itertools::Itertools;

use crate::sandbox::{Sandbox, fault, list, pairs};

/// For each of six links, the logarithm of each attempt's rate over the nominal one.
fn deviations(simulate: &str) -> Vec<Vec<f64>> {
    let sandbox = Sandbox::with_scenario(&pairs("options.num_iterations = 1"));
    sandbox.machine(simulate).simulate("--repeat 300").exits(0);
    let deviation =
        |attempt: &serde_json::Value| (268.435456 / attempt["samples_ms"][0][0].as_f64().unwrap() / 48.0).ln();
    list(&sandbox.results()["runs"]).iter().map(|run| list(&run["attempts"]).iter().map(deviation).collect()).collect()
}

fn root_mean_square(values: &[f64]) -> f64 {
    (values.iter().map(|value| value * value).sum::<f64>() / values.len() as f64).sqrt()
}

fn share(values: &[f64], is_so: impl Fn(f64) -> bool) -> f64 {
    values.iter().filter(|value| is_so(**value)).count() as f64 / values.len() as f64
}

#[test]
fn heavy_tails_keep_the_standard_deviation() {
    // An attempt's own noise and its one sample's add up to 1.41%.
    let [normal, heavy] =
        ["", "degrees_of_freedom = 4"].map(|tails| deviations(&format!("noise = '1%'\n{tails}")).concat());
    assert!([&normal, &heavy].iter().all(|all| (0.0125..0.016).contains(&root_mean_square(all))));
    let far_out = |all| share(all, |deviation| deviation.abs() > 0.05);
    assert!(far_out(&normal) < 0.002 && far_out(&heavy) > 0.003, "{}", far_out(&heavy));
    Sandbox::with_scenario(&pairs("")).machine("degrees_of_freedom = 2").simulate("").exits(2).says("m.toml:3:");
}

#[test]
fn drift_moves_all_links_together_and_lasts() {
    let links = deviations("drift = '2%'");
    assert!(links.iter().all_equal() && (0.016..0.024).contains(&root_mean_square(&links[0])));
    let lasting: f64 = links[0].iter().tuple_windows().map(|(a, b)| a * b).sum();
    assert!((0.35..0.65).contains(&(lasting / 300.0 / root_mean_square(&links[0]).powi(2))));
}

#[test]
fn bursts_and_links_with_two_speeds_slow_their_share_of_attempts() {
    let is_at = |factor: f64| move |deviation: f64| (deviation - factor.ln()).abs() < 1e-9;
    let bursts = deviations("burst_chance = '10%'\nburst_drop = '30%'").concat();
    assert!((0.08..0.12).contains(&share(&bursts, is_at(0.7))) && share(&bursts, is_at(1.0)) > 0.88);
    let links = deviations(&fault("G0->G1", "factor = 0.5\nspares = '60%'"));
    assert!((0.32..0.48).contains(&share(&links[0], is_at(0.5))) && share(&links[1], is_at(1.0)) == 1.0);
}

#[test]
fn the_real_stopping_rule_takes_more_samples_of_a_noisy_attempt() {
    let sandbox = Sandbox::with_scenario(&pairs(""));
    let counts = |noise: &str| {
        sandbox.machine(&format!("real_stopping = true\nnoise = '{noise}'")).simulate("").exits(0);
        list(&sandbox.results()["runs"]).iter().map(|run| list(&run["attempts"][0]["wall_ms"]).len()).collect_vec()
    };
    assert_eq!(counts("0.1%"), [10; 6]);
    // A quarter of a second is 45 samples at the nominal rate.
    assert!(counts("10%").iter().all(|count| (30..70).contains(count)));
}
