//! What each rank publishes of itself at the start, whatever its transports.
//!
//! Whoever reads a profile compares its settings with its own. Every rank reads rank 0's, so one lookup a rank checks
//! the whole job.

use weft_pmi::Place;
use weft_settings::SAME_ON_ALL_RANKS;

use crate::{Fault, Job, Peer};

const KEY: &str = "profile";

pub(crate) struct Profile {
    pub place: Place,
    /// The network transports that it has started.
    pub networks: Vec<String>,
    /// Whether its variant's fabric did not start, so that it uses TCP.
    pub has_fallen_back: bool,
    /// If so, it had joined its host's shared memory before it published.
    pub has_started_alone: bool,
    /// The value of each of [`SAME_ON_ALL_RANKS`], or nothing for its default.
    settings: Vec<String>,
}

impl Profile {
    /// Comes before the launcher's barrier.
    pub fn publish(
        job: &Job,
        networks: &[&str],
        has_fallen_back: bool,
        has_started_alone: bool,
    ) -> Result<Profile, Fault> {
        let settings =
            SAME_ON_ALL_RANKS.iter().map(|setting| setting.departure()).collect::<Result<Vec<_>, _>>()?;
        let (place, marks) =
            (Place::here(), [has_fallen_back, has_started_alone].map(|it| if it { "!" } else { "" }));
        let text = format!("{}\0{}\0{}", networks.join(","), marks.join("\0"), settings.join("\0"));
        job.launcher().put(KEY, &place.encode(text.as_bytes()))?;
        Ok(Profile {
            place,
            networks: networks.iter().map(|name| name.to_string()).collect(),
            has_fallen_back,
            has_started_alone,
            settings,
        })
    }

    fn decode(bytes: &[u8]) -> Option<Profile> {
        let (place, text) = Place::decode(bytes)?;
        let mut fields = str::from_utf8(text).ok()?.split('\0');
        let networks = fields.next()?.split_terminator(',').map(String::from).collect();
        let has_fallen_back = !fields.next()?.is_empty();
        let has_started_alone = !fields.next()?.is_empty();
        let settings = Vec::from_iter(fields.map(String::from));
        (settings.len() == SAME_ON_ALL_RANKS.len()).then_some(Profile {
            place,
            networks,
            has_fallen_back,
            has_started_alone,
            settings,
        })
    }

    /// It waits until `peer` has published. It fails if `peer` differs from this rank in a setting that must be the same.
    pub fn of_peer(&self, job: &Job, peer: Peer) -> Result<Profile, Fault> {
        let theirs = Profile::decode(&job.launcher().get(peer, KEY)?).ok_or_else(|| {
            Fault::new(format!("rank {peer} runs another release of Weft; use one for the job"))
        })?;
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
