//! Makes the pages that the tests in `tests/page` use in a real browser.

mod hosts;
mod runs;

use crate::page::NAME;
use crate::sandbox::{SIMULATE, Sandbox, project};

/// Writes the reports of a command into `folder`, and its log beside them.
#[track_caller]
fn report(sandbox: &Sandbox, folder: &str, command: &str, code: i32) {
    let log = sandbox.run(&format!("{command} --out {folder}")).exits(code).stdout;
    sandbox.write(&format!("{folder}/log.txt"), log);
}

#[track_caller]
fn simulated(sandbox: &Sandbox, folder: &str, flags: &str, code: i32) {
    report(sandbox, folder, &format!("{SIMULATE} {flags} --verbose"), code);
}

#[test]
#[ignore = "needs a browser; see .ci/install-browser"]
fn the_pages_work_in_a_browser() {
    let sandbox = Sandbox::new();
    let makers = [
        runs::red,
        runs::green,
        runs::itself,
        runs::slowed,
        runs::paired,
        runs::family,
        runs::calls_and_noise,
        runs::corrupt,
        runs::without_gpus,
        runs::burn_in,
        runs::long_burn_in,
        runs::incomplete,
        hosts::fleet,
        hosts::sick_fleet,
        hosts::history,
        hosts::eventful_history,
        hosts::signoff,
        hosts::clusters,
    ];
    for make_page in makers {
        make_page(&sandbox);
    }
    sandbox.set("MARKUP", NAME).shell(&format!("node '{}'", project("tests/page/all.mjs").display())).exits(0);
}
