//! What each rank publishes of itself at the start, whatever its transports.
//!
//! Whoever reads a profile compares its settings with its own. Every rank reads rank 0's, so one lookup a rank checks
//! the whole job.

use serde::{Deserialize, Serialize};
use weft_pmi::Place;
use weft_settings::SAME_ON_ALL_RANKS;

use crate::{Fault, Job, Peer};

const KEY: &str = "profile";

/// What one rank has published of itself.
#[derive(Default, Serialize, Deserialize)]
pub struct Profile {
    place: [u64; Place::WORDS],
    /// The network transports that the rank has started, the best first.
    pub networks: Vec<String>,
    /// Whether the fabric of its variant did not start, so that it uses TCP.
    pub has_fallen_back: bool,
    /// Whether it started without the others. Such a rank joins its host's shared memory before it publishes.
    pub has_started_alone: bool,
    /// The value of each of [`SAME_ON_ALL_RANKS`], or nothing for its default.
    settings: Vec<String>,
}

impl Profile {
    /// Publishes this rank's profile. Call it before the launcher's barrier.
    pub fn publish(
        job: &Job,
        networks: &[&str],
        has_fallen_back: bool,
        has_started_alone: bool,
    ) -> Result<Profile, Fault> {
        let settings =
            SAME_ON_ALL_RANKS.iter().map(|setting| setting.departure()).collect::<Result<Vec<_>, _>>()?;
        let profile = Profile {
            place: Place::here().words(),
            networks: networks.iter().map(|name| name.to_string()).collect(),
            has_fallen_back,
            has_started_alone,
            settings,
        };
        job.put(KEY, &profile)?;
        Ok(profile)
    }

    /// Returns the network namespace and folders through which the rank's neighbours can reach its Unix sockets.
    pub fn place(&self) -> Place {
        Place::from_words(self.place)
    }

    /// Fetches the profile of `peer`, and waits for it if need be. It fails if `peer` differs from this rank in a
    /// setting that must be the same.
    pub fn of_peer(&self, job: &Job, peer: Peer) -> Result<Profile, Fault> {
        let theirs: Profile = job.get(peer, KEY)?;
        let mut pairs = SAME_ON_ALL_RANKS.iter().zip(self.settings.iter().zip(&theirs.settings));
        let Some((setting, (here, there))) = pairs.find(|(_, (here, there))| here != there) else {
            return Ok(theirs);
        };
        let [here, there] = [here, there].map(|value| match (&value[..], setting.default) {
            ("", "") => "not set".into(),
            ("", default) => format!("{default} (the default)"),
            (value, _) => value.to_string(),
        });
        Err(Fault::new(format!(
            "{} is {here} on this rank and {there} on rank {peer}; give every rank the same value",
            setting.name
        )))
    }
}
