//! Signatures by the site's OpenPGP key. gpg makes each one, so Weft never sees the secret key.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::error::{Context, Error, Result};

/// OpenPGP's numbers for these algorithms.
const RSA: &str = "1";
const SHA1: &str = "2";
/// The shortest RSA key that is accepted. RHEL's default crypto policy refuses a shorter key.
const FEWEST_RSA_BITS: u32 = 2048;
const MAKE_A_KEY: &str = "gpg --quick-generate-key 'HPC team <hpc@example.org>' rsa4096 sign never";

/// How a format keeps a signature inside each package.
#[derive(Clone, Copy)]
pub struct Signature {
    /// Gives the package with the key's signature in place of any other.
    pub sign: fn(&Key, &[u8]) -> Result<Vec<u8>>,
    /// Says whether the key has signed the package.
    pub is_by: fn(&Key, &[u8]) -> bool,
    /// Gives the part of the package that signing leaves unchanged.
    pub signed_part: fn(&[u8]) -> &[u8],
}

/// One of the site's keys, which gpg has shown that it can sign with.
pub struct Key {
    /// The fingerprint of the key or subkey which signs.
    pub(super) fingerprint: String,
    /// The public key, in ASCII armour.
    pub public: String,
}

impl Key {
    /// Finds the one secret key that gpg knows by `name`, and proves that it can sign.
    /// A key that `signs_packages` must also be one that the oldest rpm accepts.
    pub fn open(name: &str, signs_packages: bool) -> Result<Key> {
        let cannot = |error: String| Error::usage(format!("cannot sign with the key `{name}`: {error}"));
        if which::which("gpg").is_err() {
            return Err(cannot("gpg is not on PATH".into()).help("install GnuPG, or take out `sign`"));
        }
        let listing = gpg(&["--with-colons", "--list-secret-keys", "--", name], None).map_err(|error| {
            cannot(error).help(format!(
                "name one from `gpg --list-secret-keys`, set GNUPGHOME to the folder that has it, or run `{MAKE_A_KEY}`"
            ))
        })?;
        let listing = String::from_utf8_lossy(&listing);
        // A key that has expired or been revoked often shares its name with its successor.
        let usable = records(&listing, "sec").filter(|key| key[11].contains('S'));
        let primary = match Vec::from_iter(usable.map(|key| key[4]))[..] {
            [primary] => primary,
            [] => {
                return Err(cannot("it has expired, is revoked, or is not a key for signing".into())
                    .help("extend it with `gpg --quick-set-expire`, or name another"));
            }
            ref several => {
                return Err(cannot(format!("{} secret keys have that name", several.len()))
                    .help(format!("write one of these instead: {}", several.join(", "))));
            }
        };

        // gpg chooses among the subkeys, and a trial shows its choice. A final `!` is its mark for one exact key.
        let user = if name.ends_with('!') { name } else { primary };
        let trial = ["--local-user", user, "--status-fd=1", "--armor", "--output=-", "--detach-sign"];
        let status = gpg(&trial, Some(b"trial")).map_err(|error| {
            cannot(error).help("run this at a terminal, or give gpg-agent the passphrase beforehand")
        })?;
        let status = String::from_utf8_lossy(&status);
        let created = status.lines().find_map(|line| line.split_once("[GNUPG:] SIG_CREATED "));
        let fingerprint = created.and_then(|(_, words)| words.split(' ').nth(5));
        let fingerprint = fingerprint.ok_or_else(|| cannot("gpg made no signature".into()))?.to_owned();

        let export = ["--armor", "--export-options=export-minimal", "--export", primary];
        let public = String::from_utf8_lossy(&gpg(&export, None).map_err(cannot)?).into_owned();
        let parts = gpg(&["--with-colons", "--with-sig-list", "--show-keys"], Some(public.as_bytes()));
        let parts = String::from_utf8_lossy(&parts.map_err(cannot)?).into_owned();
        if records(&parts, "sig").any(|signature| signature[15] == SHA1) {
            let cause = "it certifies itself with SHA-1, which RHEL 9 and Debian 13 refuse";
            return Err(cannot(cause.into()).help(format!("make another with `{MAKE_A_KEY}`")));
        }
        let signer = records(&parts, "sub").filter(|subkey| fingerprint.ends_with(subkey[4]));
        let suits_rpm =
            |key: Vec<&str>| key[3] == RSA && key[2].parse().is_ok_and(|n: u32| n >= FEWEST_RSA_BITS);
        if signs_packages && !records(&parts, "pub").chain(signer).all(suits_rpm) {
            let cause = format!("RHEL 8's rpm needs an RSA key of {FEWEST_RSA_BITS} bits or more");
            return Err(cannot(cause).help(format!("make one with `{MAKE_A_KEY}`")));
        }
        Ok(Key { fingerprint, public })
    }

    /// Has gpg sign `bytes` with these further `options`.
    pub(super) fn sign(&self, options: &[&str], bytes: &[u8]) -> Result<Vec<u8>> {
        let user = format!("--local-user={}!", self.fingerprint);
        let common = [&user, "--digest-algo=SHA256", "--no-textmode", "--output=-"];
        gpg(&[&common, options].concat(), Some(bytes))
            .context(|| format!("cannot sign with the key {}", self.fingerprint))
    }

    /// Returns the text of a `.asc` file that goes beside `bytes`.
    pub fn detached(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        self.sign(&["--armor", "--detach-sign"], bytes)
    }

    /// Returns the text itself, with its signature round it.
    pub fn clear_signed(&self, text: &str) -> Result<Vec<u8>> {
        self.sign(&["--clear-sign"], text.as_bytes())
    }
}

/// Returns the records of one kind in gpg's `--with-colons` listing. Fields that a record lacks are empty.
fn records<'a>(listing: &'a str, kind: &'a str) -> impl Iterator<Item = Vec<&'a str>> {
    let fields = |line: &'a str| Vec::from_iter(line.split(':').chain(std::iter::repeat("")).take(20));
    listing.lines().map(fields).filter(move |fields| fields[0] == kind)
}

/// Gives gpg's output, or what it said on failing.
fn gpg(arguments: &[&str], input: Option<&[u8]>) -> std::result::Result<Vec<u8>, String> {
    let run = || {
        let mut command = Command::new("gpg");
        // The input goes in a file, since gpg finds the terminal for a passphrase by its standard input.
        command.args(["--batch", "--quiet"]).args(arguments).stdin(Stdio::inherit());
        let mut file = tempfile::NamedTempFile::new()?;
        if let Some(bytes) = input {
            file.write_all(bytes)?;
            command.arg(file.path());
        }
        command.output()
    };
    let output = run().map_err(|cause| format!("cannot run gpg: {cause}"))?;
    match String::from_utf8_lossy(&output.stderr).trim().lines().last() {
        _ if output.status.success() => Ok(output.stdout),
        Some(said) => Err(said.into()),
        None => Err(format!("gpg ended with {}", output.status)),
    }
}
