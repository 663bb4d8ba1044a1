//! What ranks that meet over TCP must all know. They prove it to each other, and it never crosses the network.

use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hmac_sha256::HMAC;

use super::handshake::binary_checksum;
use crate::model::joined;
use crate::sys::environment;

const TOKEN_FILE: &str = ".config/tb-suite/token";

/// A random number that is used once, or a proof.
pub type Code = [u8; 32];

/// Who proves. One's proof must be of no use as the other's.
#[derive(Clone, Copy)]
pub enum Prover {
    First,
    Joining,
}

#[derive(Clone)]
pub struct Secret {
    key: Vec<u8>,
    /// Where it comes from, for a refusal.
    pub origin: String,
}

pub fn nonce() -> std::io::Result<Code> {
    let mut code = Code::default();
    getrandom::fill(&mut code).map_err(std::io::Error::other)?;
    Ok(code)
}

/// Ranks that share a home may all come here at once. The first file wins, and is whole when it appears.
fn read_or_make(path: &Path) -> Result<String> {
    if !path.exists() {
        let folder = path.parent().context("it has no folder")?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{}", joined(nonce()?.map(|byte| format!("{byte:02x}")), ""))?;
        file.as_file().sync_data()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => return Err(failure.error.into()),
            _ => {}
        }
    }
    let token = std::fs::read_to_string(path)?.trim().to_owned();
    ensure!(!token.is_empty(), "it is empty");
    Ok(token)
}

impl Secret {
    /// `token` may be empty. `legacy_words` are the arguments of `legacy`, whose callers know of no secret.
    pub fn find(token: &str, legacy_words: Option<&[String]>) -> Result<Self> {
        let (key, origin) = match legacy_words {
            _ if !token.is_empty() => (token.to_owned(), "its TB_SUITE_TOKEN".to_owned()),
            Some(words) => (format!("{} {words:?}", binary_checksum()?), "its binary and its arguments".to_owned()),
            None => {
                let home = environment::variable("HOME").context("ranks need a secret; set TB_SUITE_TOKEN or HOME")?;
                let path = PathBuf::from(home).join(TOKEN_FILE);
                let unusable = || format!("cannot keep the ranks' secret in {}; set TB_SUITE_TOKEN", path.display());
                (read_or_make(&path).with_context(unusable)?, format!("~/{TOKEN_FILE}, for want of a TB_SUITE_TOKEN"))
            }
        };
        Ok(Self { key: key.into_bytes(), origin })
    }

    /// `nonces` are rank 0's and the joining rank's.
    pub fn proof(&self, prover: Prover, rank: usize, nonces: [Code; 2]) -> Code {
        HMAC::mac(statement(prover, rank, nonces), &self.key)
    }

    pub fn accepts(&self, proof: &Code, prover: Prover, rank: usize, nonces: [Code; 2]) -> bool {
        HMAC::verify(statement(prover, rank, nonces), &self.key, proof)
    }
}

fn statement(prover: Prover, rank: usize, nonces: [Code; 2]) -> Vec<u8> {
    [&[prover as u8][..], &(rank as u64).to_le_bytes(), nonces.as_flattened()].concat()
}
