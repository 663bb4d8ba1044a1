//! For `needs_idle_gpus`: a GPU that another process uses gives no figure, where it would otherwise seem slow.

use std::time::{Duration, Instant};

use crate::model::attempt::{Attempt, FaultKind};
use crate::model::location::Device;
use crate::model::machine::Machine;
use crate::sys::sensors::Sensors;

/// The driver lists a process for a moment after it has ended, as the last job or our own last worker just has.
const TIME_TO_LEAVE: Duration = Duration::from_secs(2);

/// The failed attempt, if more than `own` processes use one of these GPUs.
pub fn check(gpus: &[Device], own: usize, machine: &Machine, sensors: &Sensors) -> Option<Attempt> {
    let is_busy = |device: &&Device| machine.gpu(**device).and_then(|gpu| sensors.processes(gpu)) > Some(own);
    let name = machine.name(*gpus.iter().find(is_busy)?);
    let message = format!("could not measure, because another process is using {name}; run again when it is idle");
    Some(Attempt::failed(FaultKind::Busy, message, None))
}

/// For a worker that has not yet used a GPU itself.
pub fn wait(gpus: &[Device], machine: &Machine, sensors: &Sensors) -> Option<Attempt> {
    let began = Instant::now();
    loop {
        let busy = check(gpus, 0, machine, sensors)?;
        if began.elapsed() > TIME_TO_LEAVE {
            return Some(busy);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
