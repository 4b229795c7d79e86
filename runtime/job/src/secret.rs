//! How ranks authenticate each other.

use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher24;

use crate::{Context, Fault};

/// Draws 64 random bits from the kernel.
pub fn random_word() -> Result<u64, Fault> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty()).cannot("get random bytes")?;
    Ok(u64::from_ne_bytes(bytes))
}

/// A key that a rank draws for one job and publishes through the launcher. It never travels between ranks:
/// they show that they know it by signing.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret([u8; 16]);

impl Secret {
    /// A key that everyone knows, for hashes that every process must compute alike.
    pub const PUBLIC: Secret = Secret([0; 16]);

    pub fn random() -> Result<Secret, Fault> {
        Ok(Secret((u128::from(random_word()?) << 64 | u128::from(random_word()?)).to_le_bytes()))
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Secret {
        Secret(bytes)
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.0
    }

    /// Returns the signature of `text`, which only a holder of this key can make.
    pub fn sign(&self, text: &[u8]) -> [u8; 16] {
        SipHasher24::new_with_key(&self.0).hash(text).as_bytes()
    }

    /// Returns half a signature, as a number.
    pub fn digest(&self, text: &[u8]) -> u64 {
        u128::from_le_bytes(self.sign(text)) as u64
    }
}
