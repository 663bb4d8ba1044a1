//! The versions of firmware, and the serial numbers of GPUs, as far as the kernel shows them to any user.

use std::collections::BTreeSet;
use std::path::Path;

use itertools::Itertools;

use crate::model::firmware::{FIRMWARE, VBIOS};
use crate::model::joined;
use crate::model::machine::{Gpu, Software};
use crate::sys::{pci, sysfs};

const LONGEST_VERSION: usize = 128;

/// Drivers show zeros or question marks for a part that the card does not have.
fn is_version(text: &str) -> bool {
    let says_something = text.contains(|letter: char| letter.is_alphanumeric() && !"0x".contains(letter));
    says_something && text.len() <= LONGEST_VERSION && !text.contains(char::is_control)
}

fn version(path: impl AsRef<Path>) -> Option<String> {
    sysfs::text(path).filter(|text| is_version(text))
}

/// A line of what NVIDIA's driver says of a GPU.
fn of_nvidia(address: &str, key: &str) -> Option<String> {
    let text = sysfs::text(format!("/proc/driver/nvidia/gpus/{}/information", pci::card(address)))?;
    let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?.trim();
    is_version(value).then(|| value.to_owned())
}

pub fn bios() -> Option<String> {
    version(sysfs::path("class/dmi/id/bios_version"))
}

pub fn serial(address: &str) -> Option<String> {
    let of_amd = ["serial_number", "unique_id"].into_iter().find_map(|file| version(pci::folder(address).join(file)));
    of_amd.or_else(|| of_nvidia(address, "GPU UUID"))
}

fn of_card(address: &str) -> impl Iterator<Item = (String, String)> {
    let folder = pci::folder(address);
    let vbios = version(folder.join("vbios_version")).or_else(|| of_nvidia(address, "Video BIOS"));
    let parts = sysfs::entries(folder.join("fw_version"))
        .into_iter()
        .filter_map(|(name, path)| Some((format!("{}{FIRMWARE}", name.strip_suffix("_fw_version")?), version(path)?)));
    let gsp = of_nvidia(address, "GPU Firmware").map(|version| (format!("gsp{FIRMWARE}"), version));
    vbios.map(|version| (VBIOS.to_owned(), version)).into_iter().chain(parts).chain(gsp)
}

/// Where GPUs differ, it has each of their versions.
pub fn of_gpus(gpus: &[Gpu]) -> Software {
    let cards: BTreeSet<String> = gpus.iter().filter_map(|gpu| gpu.pci.as_deref().map(pci::card)).collect();
    let versions = cards.iter().flat_map(|card| of_card(card)).into_grouping_map().collect::<BTreeSet<_>>();
    versions.into_iter().map(|(name, versions)| (name, joined(versions, " and "))).collect()
}
