//! A Lustre file's layout, which is its extended attribute `lustre.lov`. Lustre's own library reads and sets it the
//! same way. The offsets here are those of the structures in `lustre_user.h`.

use std::fs::File;
use std::io;

use rustix::fs::{OFlags, XattrFlags, fgetxattr, fsetxattr};

use super::domains::Stripes;

/// `O_LOV_DELAY_CREATE`. A file that is created with it has no layout yet, and cannot be written until it gets one.
pub const DELAY_LAYOUT: OFlags = OFlags::NOCTTY.union(OFlags::ASYNC);

const ATTRIBUTE: &str = "lustre.lov";
/// Linux's limit on any attribute.
const LONGEST_ATTRIBUTE: usize = 64 << 10;

/// The magic numbers of `lov_user_md_v1`, of `lov_user_md_v3` and of `lov_comp_md_v1`.
const PLAIN: u32 = 0x0bd1_0bd0;
const POOLED: u32 = 0x0bd3_0bd0;
const COMPOSITE: u32 = 0x0bd6_0bd0;

// In a plain layout. A pooled one has the pool's name before its objects.
const PATTERN: usize = 4;
const STRIPE_SIZE: usize = 24;
const STRIPE_COUNT: usize = 28;
const STRIPE_OFFSET: usize = 30;
const HEADER: usize = 32;
const POOL_NAME: usize = 16;
const OBJECT_TARGET: usize = 20;
/// The pattern of a component whose data is on the metadata server.
const ON_METADATA_SERVER: u32 = 0x100;

// In a composite layout, and in each of the entries that follow its header.
const ENTRY_COUNT: usize = 14;
const ENTRY: usize = 48;
const ENTRY_END: usize = 16;
const ENTRY_OFFSET: usize = 24;
const ENTRY_SIZE: usize = 28;

const SMALLEST_STRIPE: u64 = 64 << 10;
const LARGEST_STRIPE: u64 = (1 << 32) - SMALLEST_STRIPE;
const MOST_STRIPES: u16 = 2000;
/// As a count, it means all the targets; as an offset, any of them.
const ANY: u16 = u16::MAX;

/// The layout that is asked for a new file. The file system chooses what is left out.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Striping {
    pub size: Option<u64>,
    /// The number of targets, or `u64::MAX` for all.
    pub count: Option<u64>,
    pub first_target: Option<u64>,
}

impl Striping {
    /// Gives the layout to a file that has none. Lustre leaves any other file as it is, with no error.
    pub fn apply(self, file: &File) -> io::Result<()> {
        let size = self.size.map_or(0, |size| size.min(LARGEST_STRIPE).next_multiple_of(SMALLEST_STRIPE));
        let count = match self.count {
            Some(u64::MAX) => ANY,
            count => count.unwrap_or(0).min(MOST_STRIPES.into()) as u16,
        };
        let offset = self.first_target.map_or(ANY, |target| target.min(u64::from(ANY) - 1) as u16);
        let mut layout = [0; HEADER];
        layout[..4].copy_from_slice(&PLAIN.to_ne_bytes());
        layout[STRIPE_SIZE..][..4].copy_from_slice(&(size as u32).to_ne_bytes());
        layout[STRIPE_COUNT..][..2].copy_from_slice(&count.to_ne_bytes());
        layout[STRIPE_OFFSET..].copy_from_slice(&offset.to_ne_bytes());
        Ok(fsetxattr(file, ATTRIBUTE, &layout, XattrFlags::empty())?)
    }
}

/// Returns the components of the file's layout, ascending. A layout of another kind has none.
pub fn layout(file: &File) -> Vec<Stripes> {
    let mut bytes = vec![0; LONGEST_ATTRIBUTE];
    let len = fgetxattr(file, ATTRIBUTE, &mut bytes[..]).unwrap_or(0);
    parse(&bytes[..len]).unwrap_or_default()
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    field(bytes, offset).map(u32::from_ne_bytes)
}

fn parse(bytes: &[u8]) -> Option<Vec<Stripes>> {
    if word(bytes, 0)? != COMPOSITE {
        return Some(vec![parse_plain(bytes, u64::MAX)?]);
    }
    let mut components = Vec::<Stripes>::new();
    let count = u16::from_ne_bytes(field(bytes, ENTRY_COUNT)?);
    for entry in bytes.get(HEADER..)?.chunks(ENTRY).take(count.into()) {
        let end = u64::from_ne_bytes(field(entry, ENTRY_END)?);
        let plain =
            bytes.get(word(entry, ENTRY_OFFSET)? as usize..)?.get(..word(entry, ENTRY_SIZE)? as usize)?;
        match components.last_mut() {
            // A further mirror begins again at the start of the file.
            Some(last) if end <= last.end => {}
            // An extension is the space into which the component before it grows.
            Some(last) if is_extension(entry) => last.end = end,
            _ => components.push(parse_plain(plain, end)?),
        }
    }
    Some(components)
}

fn is_extension(entry: &[u8]) -> bool {
    const FLAGS: usize = 4;
    const EXTENSION: u32 = 0x40;
    word(entry, FLAGS).is_some_and(|flags| flags & EXTENSION != 0)
}

fn parse_plain(bytes: &[u8], end: u64) -> Option<Stripes> {
    let objects = match word(bytes, 0)? {
        PLAIN => HEADER,
        POOLED => HEADER + POOL_NAME,
        _ => return None,
    };
    let size = word(bytes, STRIPE_SIZE).filter(|size| *size > 0)?;
    let count = match u16::from_ne_bytes(field(bytes, STRIPE_COUNT)?) {
        _ if word(bytes, PATTERN)? & ON_METADATA_SERVER != 0 => Some(1),
        count @ 1..=MOST_STRIPES => Some(count.into()),
        _ => None,
    };
    let first_target = word(bytes, objects + OBJECT_TARGET).filter(|target| *target < ANY.into());
    Some(Stripes { end, size: size.into(), count, first_target })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    /// Returns `lov_user_md_v3`, with an object on each of `targets`.
    fn pooled(pattern: u32, size: u32, count: u16, targets: &[u32]) -> Vec<u8> {
        let header = [0x0bd3_0bd0, pattern, 0, 0, 0, 0, size, 0xffff_0000 | u32::from(count), 0, 0, 0, 0];
        let objects = targets.iter().flat_map(|target| [1, 2, 3, 4, 0, *target]);
        header.into_iter().chain(objects).flat_map(u32::to_le_bytes).collect()
    }

    /// Returns `lov_comp_md_v1`, of components with these flags, ends and layouts.
    fn composite(components: &[(u32, u64, Vec<u8>)]) -> Vec<u8> {
        let mut words = vec![0x0bd6_0bd0, 0, 0, (components.len() as u32) << 16, 0, 0, 0, 0];
        let mut offset = 32 + 48 * components.len() as u32;
        for (flags, end, layout) in components {
            let len = layout.len() as u32;
            words.extend([1, *flags, 0, 0, *end as u32, (end >> 32) as u32, offset, len, 0, 0, 0, 0]);
            offset += len;
        }
        let layouts = components.iter().flat_map(|(.., layout)| layout.clone());
        words.into_iter().flat_map(u32::to_le_bytes).chain(layouts).collect()
    }

    fn progressive() -> Vec<u8> {
        composite(&[
            (0x10, 1 << 16, pooled(0x100, 1 << 16, 0, &[])),
            (0x10, 1 << 26, pooled(1, 1 << 20, 2, &[7, 3])),
            (0x40, 1 << 30, pooled(1, 1 << 16, 0, &[])),
            (0, u64::MAX, pooled(1, 4 << 20, 0xffff, &[])),
            (0x10, u64::MAX, pooled(1, 1 << 20, 1, &[9])),
        ])
    }

    #[test]
    fn a_progressive_layout_gives_the_components_of_its_first_mirror() {
        let found = parse(&progressive()).unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| (it.end, it.size, it.count, it.first_target))),
            [
                (1 << 16, 1 << 16, Some(1), None),
                (1 << 30, 1 << 20, Some(2), Some(7)),
                (u64::MAX, 4 << 20, None, None)
            ]
        );
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn a_damaged_layout_is_refused_or_usable(changes in prop::collection::vec((0..400usize, any::<u8>()), 0..8), len in 0..800usize) {
            let mut bytes = progressive();
            changes.into_iter().for_each(|(place, byte)| bytes[place] = byte);
            bytes.truncate(len);
            let found = parse(&bytes).unwrap_or_default();
            prop_assert!(found.is_sorted_by(|one, next| one.end < next.end));
            prop_assert!(found.iter().all(|it| it.size > 0 && it.count != Some(0)));
        }
    }
}
