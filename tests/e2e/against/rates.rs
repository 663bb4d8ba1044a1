//! A few seeds of the trials that `docs/error-rates.md` reports, on 500 noisy links of a drifting host.

use super::{AGAINST, NOISE, sides};
use crate::sandbox::{Sandbox, fault, list};

const LINKS: &str = "[[test]]\nname = 'link'\nsweep = { a = '{{ range(20) }}', b = '{{ range(20, 45) }}' }\n\
    transfers = '1 8 (G{{ a }}->G{{ a }}->G{{ b }})'\n";

fn links(seed: usize, change: &str) -> Sandbox {
    sides(LINKS, 45, &format!("seed = {seed}\n{NOISE}{change}"), NOISE)
}

#[test]
fn identical_sides_pass_in_little_more_than_one_pair_each() {
    for seed in [1, 2] {
        let sandbox = links(seed, "");
        sandbox.simulate(AGAINST).exits(0);
        let results = sandbox.results();
        let pairs: usize = list(&results["runs"]).iter().map(|run| list(&run["reference_attempts"]).len()).sum();
        assert!((500..600).contains(&pairs), "{pairs}");
        // The sides have noise of their own, though their files are the same.
        assert_ne!(
            results["runs"][0]["attempts"][0]["samples_ms"],
            results["runs"][0]["reference_attempts"][0]["samples_ms"]
        );
    }
}

#[test]
fn four_percent_in_one_link_is_named_when_two_are_allowed() {
    let sandbox = links(3, &fault("G7->G31", "factor = 0.96"));
    sandbox.simulate(&format!("{AGAINST} --max-regression 2%")).exits(1).says("CAUSE  G7->G31");
    assert_eq!(sandbox.exceptions(), ["fail s/link[a=7,b=31]"]);
}

#[test]
fn two_percent_in_all_links_is_one_finding_when_one_is_allowed() {
    let sandbox = links(4, "rate = [{ factor = 0.98 }]");
    sandbox.simulate(&format!("{AGAINST} --max-regression 1%")).exits(1).says("in all 500 transfers");
    assert_eq!(list(&sandbox.results()["causes"]).len(), 1);
}
