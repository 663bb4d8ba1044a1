//! The binary file `gpu_metrics` of an AMD GPU. Its layouts are in the kernel's `kgd_pp_interface.h`.

use std::path::Path;

use crate::model::telemetry::Throttling;

/// In `indep_throttle_status`: the bits for power and current, and those for temperatures and PROCHOT.
const POWER_BITS: u64 = 0xffff_ffff;
const HEAT_BITS: u64 = 0xffff << 32;
/// Format 1.9's numbers for the first of the five throttling times, and for the PCIe replays.
const FIRST_RESIDENCY_ID: u64 = 10;
const REPLAYS_ID: u64 = 25;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ThrottleState {
    /// Of MI200.
    Present(Throttling),
    /// Of MI300 and later: the time spent throttling for PROCHOT, for power, and for the heat of the chip, the voltage
    /// regulators and the memory.
    Accumulated([Option<u64>; 5]),
}

impl ThrottleState {
    pub fn since(self, earlier: Option<Self>) -> Option<Throttling> {
        use Throttling::{Heat, Power};
        match (self, earlier) {
            (Self::Present(throttling), _) => Some(throttling),
            (Self::Accumulated(now), Some(Self::Accumulated(before))) => {
                let each = itertools::izip!(now, before, [Heat, Power, Heat, Heat, Heat]);
                each.filter_map(|(now, before, why)| Some(if now? > before? { why } else { Throttling::None })).max()
            }
            _ => None,
        }
    }
}

pub struct GpuMetrics(Vec<u8>);

impl GpuMetrics {
    pub fn read(folder: &Path) -> Option<Self> {
        std::fs::read(folder.join("gpu_metrics")).ok().map(Self)
    }

    /// The N of format 1.N. APUs for laptops have other formats.
    fn revision(&self) -> Option<u8> {
        if let [_, _, 1, revision, ..] = self.0[..] { Some(revision) } else { None }
    }

    /// The driver fills what it does not know with ones.
    fn number(&self, offset: usize, bytes: usize) -> Option<u64> {
        let field = self.0.get(offset..offset + bytes).filter(|field| field.iter().any(|byte| *byte != 0xff))?;
        Some(field.iter().rev().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// Format 1.9 is a count, and then that many attributes with no padding. Each is a 64-bit word that gives its
    /// type, id and number of values, and then those values.
    fn attribute(&self, id: u64) -> Option<u64> {
        let mut offset = 8;
        for _ in 0..self.number(4, 4)? {
            let encoding = self.number(offset, 8)?;
            let (kind, own_id, values) = (encoding >> 20 & 0xf, encoding >> 10 & 0x3ff, encoding & 0x3ff);
            // The types come in pairs of an unsigned and a signed one.
            let bytes = *[1, 2, 4, 8].get(kind as usize / 2)?;
            if own_id == id && values > 0 {
                return self.number(offset + 8, bytes);
            }
            offset += 8 + bytes * values as usize;
        }
        None
    }

    /// Formats 1.4 and 1.5 have a field for it, which the driver always sets to 0.
    pub fn throttle_state(&self) -> Option<ThrottleState> {
        let from = |first: usize| std::array::from_fn(|at| self.number(first + 4 * at, 4));
        Some(match self.revision()? {
            3 => ThrottleState::Present(match self.number(112, 8)? {
                bits if bits & HEAT_BITS != 0 => Throttling::Heat,
                bits if bits & POWER_BITS != 0 => Throttling::Power,
                _ => Throttling::None,
            }),
            6 => ThrottleState::Accumulated(from(36)),
            7 | 8 => ThrottleState::Accumulated(from(44)),
            9 => ThrottleState::Accumulated(std::array::from_fn(|at| self.attribute(FIRST_RESIDENCY_ID + at as u64))),
            _ => return None,
        })
    }

    /// From MI300 on, PCIe replays are counted here alone, and the file `pcie_replay_count` always holds 0.
    pub fn counts_replays(&self) -> bool {
        self.revision() >= Some(4)
    }

    pub fn pcie_replays(&self) -> Option<u64> {
        match self.revision()? {
            4 => self.number(88, 8),
            5 => self.number(152, 8),
            6 => self.number(104, 8),
            7 | 8 => self.number(112, 8),
            9 => self.attribute(REPLAYS_ID),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(revision: u8, offset: usize, value: &[u8]) -> GpuMetrics {
        let mut table = vec![0; 160];
        table[2..4].copy_from_slice(&[1, revision]);
        table[offset..offset + value.len()].copy_from_slice(value);
        GpuMetrics(table)
    }

    /// Format 1.9, from the id, the type and the values' bytes of each attribute.
    fn attributes(all: &[(u64, u64, &[u8])]) -> GpuMetrics {
        let mut table = vec![0, 0, 1, 9, all.len() as u8, 0, 0, 0];
        for (id, kind, bytes) in all {
            let (unit, values) = (3, bytes.len() as u64 >> (kind / 2));
            table.extend((unit << 24 | kind << 20 | id << 10 | values).to_le_bytes().iter().chain(*bytes));
        }
        GpuMetrics(table)
    }

    #[test]
    fn throttling_is_read_from_each_layout_that_has_it() {
        for (revision, offset, value, expected) in [
            (3, 112, &[0][..], Some(Throttling::None)),
            (3, 112, &[1], Some(Throttling::Power)),
            (3, 116, &[0x10], Some(Throttling::Heat)),
            (3, 112, &[0xff; 8], None),
            (6, 32, &[9], Some(Throttling::None)),
            (6, 40, &[9], Some(Throttling::Power)),
            (6, 52, &[9], Some(Throttling::Heat)),
            (8, 48, &[9], Some(Throttling::Power)),
            (7, 52, &[9], Some(Throttling::Heat)),
            (7, 44, &[0xff; 20], None),
            (5, 104, &[0], None),
        ] {
            let [now, before] =
                [table(revision, offset, value), table(revision, 4, &[])].map(|table| table.throttle_state());
            assert_eq!(now.and_then(|now| now.since(before)), expected, "1.{revision} at {offset}");
        }
    }

    #[test]
    fn replays_are_read_from_each_layout_of_mi300() {
        for (revision, offset) in [(4, 88), (5, 152), (6, 104), (7, 112), (8, 112)] {
            assert_eq!(table(revision, offset, &[7, 1]).pcie_replays(), Some(263), "1.{revision}");
            assert_eq!(table(revision, offset, &[0xff; 8]).pcie_replays(), None, "1.{revision}");
        }
    }

    #[test]
    fn attributes_are_found_behind_others_of_any_size_and_a_cut_table_is_unknown() {
        let at = |heat: u8| {
            attributes(&[
                (0, 2, &[70, 0]),
                (33, 2, &[5; 6]),
                (11, 4, &[4; 4]),
                (14, 4, &[heat, 0, 0, 0]),
                (25, 6, &[9, 0, 0, 0, 0, 0, 0, 0]),
            ])
        };
        assert_eq!(at(0).pcie_replays(), Some(9));
        let since_cool = |heat| at(heat).throttle_state().unwrap().since(at(0).throttle_state());
        assert_eq!([0, 1].map(since_cool), [Some(Throttling::None), Some(Throttling::Heat)]);
        for length in 0..at(0).0.len() {
            assert_eq!(GpuMetrics(at(0).0[..length].to_vec()).pcie_replays(), None, "{length} bytes");
        }
    }
}
