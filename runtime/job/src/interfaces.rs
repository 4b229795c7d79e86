//! This host's addresses, and which of them a job may use.

use std::cmp::Reverse;
use std::ffi::CStr;
use std::net::IpAddr;
use std::{io, iter, ptr};

use weft_topology::{DeviceClass, Sysfs};

/// An IP address with the length of its network's prefix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Subnet {
    pub address: IpAddr,
    prefix: u32,
}

impl Subnet {
    /// Reads `10.1.0.0/16`, `fd00::/8` or a single address.
    pub fn parse(text: &str) -> Option<Subnet> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address = address.parse().ok()?;
        let (_, width) = bits(address);
        let prefix = prefix.map_or(Some(width), |prefix| prefix.parse().ok())?;
        (prefix <= width).then_some(Subnet { address, prefix })
    }

    pub fn contains(self, other: IpAddr) -> bool {
        let (ours, width) = bits(self.address);
        let (theirs, their_width) = bits(other);
        width == their_width && (ours ^ theirs).checked_shr(width - self.prefix).unwrap_or(0) == 0
    }
}

fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), 32),
        IpAddr::V6(address) => (address.to_bits(), 128),
    }
}

/// One address of an interface that is up.
#[derive(Debug, Clone)]
pub struct Interface {
    pub name: String,
    pub subnet: Subnet,
}

/// Lists this host's addresses, the fastest first and IPv4 before IPv6. Link-local IPv6 is left out, since it means
/// nothing elsewhere.
pub fn find() -> io::Result<Vec<Interface>> {
    let mut list = ptr::null_mut();
    // SAFETY: it only sets the pointer.
    if unsafe { libc::getifaddrs(&mut list) } != 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the entries, and all that they point to, are valid until the list is freed.
    let mut found: Vec<_> = unsafe {
        iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref())
            .filter(|entry| entry.ifa_flags & libc::IFF_UP as u32 != 0)
            .filter_map(|entry| {
                let address = ip_address(entry.ifa_addr)?;
                let mask = ip_address(entry.ifa_netmask)?;
                let name = CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned();
                Some(Interface { name, subnet: Subnet { address, prefix: bits(mask).0.count_ones() } })
            })
            .collect()
    };
    // SAFETY: nothing points into it any more.
    unsafe { libc::freeifaddrs(list) };
    found.retain(|it| !matches!(it.subnet.address, IpAddr::V6(address) if address.is_unicast_link_local()));
    found.sort_by_cached_key(|it| (Reverse(megabits(&it.name)), it.subnet.address.is_ipv6()));
    Ok(found)
}

/// # Safety
/// `address` is null or points to a whole socket address.
unsafe fn ip_address(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: the family says which structure it is.
    unsafe {
        match i32::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                Some((*address.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => Some((*address.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr.into()),
            _ => None,
        }
    }
}

fn megabits(name: &str) -> Option<u32> {
    Sysfs::here().device(DeviceClass::Network, name).megabits_per_second()
}

/// Returns the addresses that `wanted` names, by interface or by subnet and in its order, or all of them if it is
/// empty.
pub fn choose(interfaces: &[Interface], wanted: &[String]) -> Vec<IpAddr> {
    let place = |it: &Interface| {
        let names_it = |word: &String| {
            *word == it.name || Subnet::parse(word).is_some_and(|subnet| subnet.contains(it.subnet.address))
        };
        if wanted.is_empty() { Some(0) } else { wanted.iter().position(names_it) }
    };
    let mut chosen: Vec<_> =
        interfaces.iter().filter_map(|it| Some((place(it)?, it.subnet.address))).collect();
    chosen.sort_by_key(|(place, _)| *place);
    chosen.into_iter().map(|(_, address)| address).collect()
}

#[cfg(test)]
pub fn parse_list(list: &str) -> Vec<Interface> {
    let pairs = list.split_whitespace().map(|word| word.split_once('=').unwrap());
    pairs
        .map(|(name, subnet)| Interface { name: name.into(), subnet: Subnet::parse(subnet).unwrap() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interfaces_are_chosen_by_name_or_subnet_in_the_order_given() {
        let interfaces = parse_list("lo=127.0.0.1/8 eth0=10.0.0.5/24 ib0=10.1.0.5/16 ib0=fd00::5/64");
        let chosen = |wanted: &[&str]| {
            let wanted: Vec<_> = wanted.iter().map(ToString::to_string).collect();
            format!("{:?}", choose(&interfaces, &wanted))
        };
        assert_eq!(chosen(&[]), "[127.0.0.1, 10.0.0.5, 10.1.0.5, fd00::5]");
        assert_eq!(chosen(&["ib0", "10.0.0.0/24"]), "[10.1.0.5, fd00::5, 10.0.0.5]");
        assert_eq!(chosen(&["::/0"]), "[fd00::5]");
        assert_eq!(chosen(&["10.0.0.5", "eth", "10.1.0.0/33"]), "[10.0.0.5]");
    }
}
