//! The error counters that the kernel keeps for any PCIe device, for host memory, and for RDMA ports.

use std::path::{Path, PathBuf};

use crate::model::telemetry::{Counter, Counts};
use crate::sys::sysfs;

/// The sum over those of the files that exist. It is unknown if there is none, or if one of them cannot be read: a
/// partial sum would look like a rise when that file comes back.
pub fn sum(files: impl IntoIterator<Item = PathBuf>, read: impl Fn(&str) -> Option<u64>) -> Option<u64> {
    let counts = files.into_iter().filter(|file| file.exists()).map(|file| read(&sysfs::text(file)?));
    counts.reduce(|a, b| a?.checked_add(b?))?
}

pub fn known(counts: impl IntoIterator<Item = (Counter, Option<u64>)>) -> Counts {
    counts.into_iter().filter_map(|(counter, count)| Some((counter, count?))).collect()
}

pub fn number(text: &str) -> Option<u64> {
    text.parse().ok()
}

/// Advanced Error Reporting, from the device up to its root port. Either end of a link may be the one that counts.
pub fn of_pcie_path(folder: &Path) -> Counts {
    let Ok(device) = folder.canonicalize() else { return Counts::new() };
    let total = |names: &[&str]| {
        let files = device.ancestors().flat_map(|port| names.iter().map(move |name| port.join(name)));
        let totals = ["TOTAL_ERR_COR", "TOTAL_ERR_NONFATAL", "TOTAL_ERR_FATAL"];
        sum(files, |text| totals.into_iter().find_map(|key| sysfs::field(text, key)))
    };
    known([
        (Counter::PcieCorrected, total(&["aer_dev_correctable"])),
        (Counter::PcieUncorrected, total(&["aer_dev_nonfatal", "aer_dev_fatal"])),
    ])
}

/// EDAC, over all memory controllers.
pub fn of_host_memory() -> Counts {
    let controllers = sysfs::entries(sysfs::path("devices/system/edac/mc"));
    let total = |name| sum(controllers.iter().map(|(_, folder)| folder.join(name)), number);
    known([(Counter::EccCorrected, total("ce_count")), (Counter::EccUncorrected, total("ue_count"))])
}

/// `folder` is a NIC's, in the class `infiniband`.
pub fn of_ports(folder: &Path) -> Counts {
    let ports = sysfs::entries(folder.join("ports"));
    let total = |names: [&str; 2]| {
        sum(ports.iter().flat_map(|(_, port)| names.map(|name| port.join("counters").join(name))), number)
    };
    known([
        (Counter::PortErrors, total(["symbol_error", "port_rcv_errors"])),
        (Counter::PortResets, total(["link_error_recovery", "link_downed"])),
    ])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ports_add_up_and_one_that_cannot_be_read_makes_its_counter_unknown() {
        let nic = tempfile::tempdir().unwrap();
        assert_eq!(of_ports(nic.path()), Counts::new());
        for (port, file, text) in [
            (1, "symbol_error", "2\n"),
            (1, "port_rcv_errors", "3\n"),
            (2, "symbol_error", "10\n"),
            (1, "link_downed", "1\n"),
            (2, "link_downed", "N/A (no PMA)\n"),
        ] {
            let counters = nic.path().join(format!("ports/{port}/counters"));
            std::fs::create_dir_all(&counters).and_then(|()| std::fs::write(counters.join(file), text)).unwrap();
        }
        assert_eq!(of_ports(nic.path()), [(Counter::PortErrors, 15)].into());
    }
}
