//! Compiled kernels, which each worker leaves to those that replace it.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};
use serde::{Deserialize, Serialize};

/// A file in the runner's memory, with a line of JSON for each module. Every side of every run has its own, so code
/// never passes from one compiler's workers to another's. The default one keeps nothing.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CodeStore {
    path: Option<PathBuf>,
    #[serde(skip)]
    _kept_open: Option<Arc<File>>,
}

impl CodeStore {
    /// It lasts as long as this value, or a clone of it in this process.
    pub fn create() -> Self {
        let file = memfd_create("compiled kernels", MemfdFlags::CLOEXEC).ok().map(|file| Arc::new(File::from(file)));
        // /proc may be of another namespace than our process id.
        let folder = std::fs::canonicalize("/proc/self/fd").ok();
        let path = folder.zip(file.as_ref()).map(|(folder, file)| folder.join(file.as_raw_fd().to_string()));
        Self { path, _kept_open: file }
    }

    /// A store that cannot be read or written costs only the time to compile.
    pub fn get_or_compile(&self, name: &str, compile: impl FnOnce() -> Result<Vec<u8>>) -> Result<Vec<u8>> {
        self.find(name).map_or_else(|| compile().inspect(|code| _ = self.add(name, code)), Ok)
    }

    fn find(&self, name: &str) -> Option<Vec<u8>> {
        let (text, start) = (std::fs::read_to_string(self.path.as_ref()?).ok()?, format!("{name} "));
        text.lines().find_map(|line| serde_json::from_str(line.strip_prefix(&start)?).ok())
    }

    fn add(&self, name: &str, code: &[u8]) -> Option<()> {
        // The break comes first, because a worker that was killed may have left half a line.
        let line = format!("\n{name} {}", serde_json::to_string(code).ok()?);
        File::options().append(true).open(self.path.as_ref()?).ok()?.write_all(line.as_bytes()).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_line_is_not_taken_for_code_and_spoils_no_other() {
        let store = CodeStore::create();
        std::fs::write(store.path.as_ref().unwrap(), "\nfirst [1,2]\nsecond [3,4").unwrap();
        let get = |name, compiled: u8| store.get_or_compile(name, || Ok(vec![compiled])).unwrap();
        assert_eq!([get("first", 7), get("second", 8), get("second", 9)], [vec![1, 2], vec![8], vec![8]]);
    }
}
