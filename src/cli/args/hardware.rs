//! The flags that say which hardware may be used, and how.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use super::{flags, parse_duration, switch};
use crate::diagnostic::Diagnostic;
use crate::pipeline::load_machine;
use crate::runner::MachineSource;
use crate::sys::discover::Access;
use crate::sys::storage::StorageAccess;
use crate::sys::{environment, nic};

#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Hardware")]
pub struct HardwareArgs {
    /// Load the ROCm that is installed in this folder, and no other
    #[arg(long, value_name = "DIR")]
    pub rocm: Option<PathBuf>,
    /// Leave out every case that needs a GPU, and load no GPU runtime
    #[arg(long, conflicts_with = "rocm")]
    pub cpu_only: bool,
    /// Also count NUMA nodes that have no usable core
    #[arg(long)]
    all_numa_nodes: bool,
    /// The folder, file or block device behind S0, S1 and so on
    #[arg(long, value_name = "PATH", value_delimiter = ',', env = "TB_STORAGE_PATHS")]
    // clap's own parser of paths refuses an empty variable.
    #[arg(value_parser = OsStringValueParser::new().map(PathBuf::from))]
    storage: Vec<PathBuf>,
    /// Allow writing over storage files that hold data
    #[arg(long)]
    overwrite_files: bool,
    /// Allow writing over block devices, which destroys what they hold
    #[arg(long)]
    overwrite_block_devices: bool,
    /// How long one measurement may take before it counts as hung, beyond the time that its options ask for
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub timeout: Duration,
}

impl HardwareArgs {
    fn storage_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.storage.iter().filter(|path| !environment::is_blank(path.as_os_str()))
    }

    pub fn access(&self) -> Result<Access, Diagnostic> {
        if let Some(rocm) = self.rocm.as_ref().filter(|rocm| !rocm.is_dir()) {
            return Err(Diagnostic::new(
                format!("`--rocm {}` is not a folder", rocm.display()),
                "name the root of a ROCm, such as /opt/rocm",
            ));
        }
        let is_set = |variable| environment::text(variable).is_some_and(|value| value == "1");
        let storage = StorageAccess {
            paths: self.storage_paths().cloned().collect(),
            overwrite_files: self.overwrite_files || is_set("TB_STORAGE_ALLOW_OVERWRITE"),
            overwrite_devices: self.overwrite_block_devices || is_set("TB_STORAGE_ALLOW_BLOCK_WRITE"),
        };
        storage
            .describe()
            .map_err(|error| Diagnostic::new(format!("{error:#}"), "correct `--storage` or TB_STORAGE_PATHS"))?;
        let nic_filter = environment::text("TB_NIC_FILTER");
        nic_filter.as_deref().map(nic::filter).transpose()?;
        Ok(Access {
            rocm: self.rocm.clone(),
            cpu_only: self.cpu_only,
            all_numa_nodes: self.all_numa_nodes || is_set("TB_SHOW_ALL_NUMA"),
            storage,
            nic_filter,
            force_single_pod: environment::text("TB_FORCE_SINGLE_POD").is_some_and(|value| value != "0"),
            ..Access::default()
        })
    }

    /// The machine to `simulate`, or else this host.
    pub fn source(&self, simulate: Option<&Path>, verifies: bool) -> anyhow::Result<MachineSource> {
        Ok(match simulate.map(|path| load_machine(path, self.cpu_only)).transpose()? {
            Some((machine, simulation)) => MachineSource::Simulated { machine, simulation },
            None => MachineSource::Hardware { access: self.access()?, verifies },
        })
    }

    /// Permission to overwrite is left out on purpose: it is not for pasting from a log.
    pub fn flags(&self) -> Vec<String> {
        [
            flags("rocm", self.rocm.iter().map(|path| path.display())),
            switch("cpu-only", self.cpu_only),
            switch("all-numa-nodes", self.all_numa_nodes),
            flags("storage", self.storage_paths().map(|path| path.display())),
            flags(
                "timeout",
                Some(humantime::format_duration(self.timeout)).filter(|_| self.timeout != Duration::from_secs(60)),
            ),
        ]
        .concat()
    }
}
