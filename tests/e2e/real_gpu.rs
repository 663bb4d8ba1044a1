//! The tests that need a GPU.

use crate::gpu::run_every_executor;
use crate::sandbox::{Sandbox, project};

#[test]
#[ignore = "needs a GPU"]
fn real_gpu_passes_every_executor_and_the_starter_suite() {
    let sandbox = Sandbox::new();
    run_every_executor(&sandbox);
    sandbox.run(&format!("run '{}'", project("scenarios").display())).exits(0);
}
