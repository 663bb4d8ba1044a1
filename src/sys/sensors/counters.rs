//! The error counters that the kernel keeps for any PCIe device, for host memory, and for RDMA ports.

use std::path::{Path, PathBuf};

use crate::model::telemetry::{Counter, Counts};
use crate::sys::sysfs;

// Each driver names its `hw_counters` as it likes. Broadcom's and Pollara's NICs have no others.
const PORT_ERRORS: [&str; 3] = ["counters/symbol_error", "counters/port_rcv_errors", "hw_counters/rx_roce_errors"];
const PORT_RESETS: [&str; 2] = ["counters/link_error_recovery", "counters/link_downed"];
/// After a missing acknowledgement, and after word of a gap: for mlx5, for bnxt_re, and for ionic.
const RETRANSMISSIONS: [&str; 6] = [
    "hw_counters/local_ack_timeout_err",
    "hw_counters/packet_seq_err",
    "hw_counters/to_retransmits",
    "hw_counters/seq_err_naks_rcvd",
    "hw_counters/tx_rdma_ack_timeout",
    "hw_counters/req_rx_pkt_seq_err",
];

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
    let total =
        |files: &[&str]| sum(ports.iter().flat_map(|(_, port)| files.iter().map(|file| port.join(file))), number);
    known([
        (Counter::PortErrors, total(&PORT_ERRORS)),
        (Counter::PortResets, total(&PORT_RESETS)),
        (Counter::Retransmissions, total(&RETRANSMISSIONS)),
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

    #[test]
    fn nics_with_only_hardware_counters_are_read() {
        let read = |files: &[(&str, u64)]| {
            let nic = tempfile::tempdir().unwrap();
            let counters = nic.path().join("ports/1/hw_counters");
            std::fs::create_dir_all(&counters).unwrap();
            files.iter().for_each(|(file, count)| std::fs::write(counters.join(file), format!("{count}\n")).unwrap());
            of_ports(nic.path())
        };
        let broadcom = [("rx_roce_errors", 2), ("to_retransmits", 3), ("seq_err_naks_rcvd", 4), ("rx_pkts", 99)];
        assert_eq!(read(&broadcom), [(Counter::PortErrors, 2), (Counter::Retransmissions, 7)].into());
        let pollara = [("tx_rdma_ack_timeout", 5), ("req_rx_pkt_seq_err", 1), ("tx_rdma_ucast_pkts", 99)];
        assert_eq!(read(&pollara), [(Counter::Retransmissions, 6)].into());
    }
}
