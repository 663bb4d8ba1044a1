//! Where a ROCm installation keeps its libraries, and which of them this process has really loaded.

#[cfg(all(test, not(feature = "link-hip")))]
mod tests;

use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::library;
use crate::model::joined;
use crate::model::machine::Software;
use crate::sys::sysfs;

/// The major versions of HIP that are tried. A gate for new releases must open those that came after it.
const MAJOR_VERSIONS: RangeInclusive<u32> = 6..=12;

/// The file names of a library whose version is HIP's, newest first.
pub fn names_of(library: &str) -> impl Iterator<Item = String> {
    MAJOR_VERSIONS.rev().map(move |major| format!("{library}.so.{major}"))
}

/// The parts that decide a figure: the name of each in `software`, and how the name of its file starts.
const PARTS: [(&str, &str); 4] = [
    ("hip library", "libamdhip64.so"),
    ("hsa library", "libhsa-runtime64.so"),
    ("hiprtc library", "libhiprtc.so"),
    ("comgr library", "libamd_comgr.so"),
];

/// The folder of `root` that holds HIP. AMD's packages of 7.14 install to `core-7.14`, of which the newest is taken
/// unless `core` links to one.
pub fn library_folder(root: &Path) -> Option<PathBuf> {
    let mut releases: Vec<(Vec<u32>, PathBuf)> = sysfs::entries(root)
        .into_iter()
        .filter_map(|(name, folder)| {
            let version = name.strip_prefix("core-")?.split('.').map(|number| number.parse().ok());
            Some((version.collect::<Option<_>>()?, folder))
        })
        .collect();
    releases.sort();
    let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let fixed = ["lib", "lib64", &debian, "core/lib"].map(|folder| root.join(folder));
    let mut folders = fixed.into_iter().chain(releases.into_iter().rev().map(|(_, release)| release.join("lib")));
    folders.find(|folder| library::within(folder, names_of("libamdhip64")).any(|file| file.exists()))
}

fn is_named(file: &Path, start: &str) -> bool {
    file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
}

/// The real path of each part that is loaded. `LD_PRELOAD` can add a second copy, and then both are named.
pub fn loaded_parts() -> Software {
    let loaded = library::loaded();
    let parts = PARTS.into_iter().filter_map(|(part, start)| {
        let files = loaded.iter().filter(|file| is_named(file, start)).filter_map(|file| file.canonicalize().ok());
        let files = joined(files.map(|file| file.display().to_string()), " and ");
        (!files.is_empty()).then(|| (part.to_owned(), files))
    });
    parts.collect()
}

/// Fails if `folder` has a part, and another copy of it is loaded. The loader looks in `LD_LIBRARY_PATH` before the
/// folder of the library that asks. A part that `folder` lacks has to come from elsewhere, and is only recorded.
pub fn refuse_mixture(folder: &Path) -> Result<()> {
    let (offered, loaded) = (sysfs::entries(folder), library::loaded());
    for (_, start) in PARTS {
        let named = offered.iter().filter(|(_, file)| is_named(file, start));
        let named: Vec<PathBuf> = named.filter_map(|(_, file)| file.canonicalize().ok()).collect();
        let is_foreign =
            |file: &Path| !named.is_empty() && file.canonicalize().is_ok_and(|file| !named.contains(&file));
        if let Some(foreign) = loaded.iter().find(|file| is_named(file, start) && is_foreign(file)) {
            bail!(
                "two ROCm installations are mixed: `--rocm` chose {}, but {} was loaded. \
                 Take the other one out of LD_LIBRARY_PATH and LD_PRELOAD",
                folder.display(),
                foreign.display()
            );
        }
    }
    Ok(())
}
