//! The system that verification ran on.

use serde::{Deserialize, Serialize};

/// The system, architecture and kernel of one host.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Host {
    /// The system's name, as package targets are named, such as `debian12`.
    pub system: String,
    pub title: String,
    pub architecture: String,
    pub kernel: String,
}

impl Host {
    pub fn here() -> Host {
        let release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
        let field = |name: &str| {
            let value = release.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('='));
            value.unwrap_or_default().trim_matches(['"', '\''])
        };
        let id = field("ID");
        let version = field("VERSION_ID");
        // Ubuntu's releases are named by year and month; the others by their major version.
        let version = if id == "ubuntu" { version } else { version.split('.').next().unwrap_or(version) };
        Host {
            system: format!("{id}{version}"),
            title: Some(field("PRETTY_NAME")).filter(|name| !name.is_empty()).unwrap_or("Linux").into(),
            architecture: std::env::consts::ARCH.into(),
            kernel: rustix::system::uname().release().to_string_lossy().into(),
        }
    }
}
