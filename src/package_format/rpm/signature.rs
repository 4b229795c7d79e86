//! The signatures inside an rpm.

use rpm::{Header, HeaderEntry, IndexData, IndexSignatureTag, PackageMetadata};

use crate::error::{Context, Result};
use crate::package_format::signing::{Key, Signature};

pub const SIGNATURE: Signature = Signature { sign, is_by, signed_part };

/// Replaces an rpm's signatures with the two that RHEL 8's rpmsign makes: one of the header, and one of
/// the header and payload together.
fn sign(key: &Key, bytes: &[u8]) -> Result<Vec<u8>> {
    use IndexSignatureTag::{HEADER_SIGNATURES, RPMSIGTAG_PGP, RPMSIGTAG_RSA};
    let failed = || "cannot sign an rpm".into();
    let mut package = rpm::Package::parse(&mut &*bytes).context(failed)?;
    let header = package.header_bytes().context(failed)?;
    let whole = [header.as_slice(), &package.payload].concat();

    let replaced = [HEADER_SIGNATURES, RPMSIGTAG_RSA, RPMSIGTAG_PGP].map(u32::from);
    let mut entries = package.metadata.signature.get_all_entries().context(failed)?;
    entries.retain(|(tag, _)| !replaced.contains(tag));
    for (tag, signed) in [(RPMSIGTAG_RSA, header), (RPMSIGTAG_PGP, whole)] {
        entries.push((tag.into(), IndexData::Bin(key.sign(&["--no-armor", "--detach-sign"], &signed)?)));
    }
    let entries = entries.into_iter().map(|(tag, data)| HeaderEntry::new(tag, data));
    package.metadata.signature = Header::from_entries(entries, HEADER_SIGNATURES);
    let mut signed = Vec::new();
    package.write(&mut signed).context(failed)?;
    Ok(signed)
}

/// Whether an rpm's signature names this key, which gpg does by its fingerprint.
fn is_by(key: &Key, mut bytes: &[u8]) -> bool {
    PackageMetadata::parse(&mut bytes).is_ok_and(|package| {
        let signature = package.signature.get_entry_data_as_binary(IndexSignatureTag::RPMSIGTAG_RSA);
        let digits = signature.unwrap_or_default().iter().map(|byte| format!("{byte:02X}"));
        digits.collect::<String>().contains(&key.fingerprint)
    })
}

/// Returns an rpm's header and payload, which its signatures come before.
fn signed_part(rpm: &[u8]) -> &[u8] {
    let start = PackageMetadata::parse(&mut &*rpm).map_or(0, |it| it.get_package_segment_offsets().header);
    rpm.get(start as usize..).unwrap_or(rpm)
}
