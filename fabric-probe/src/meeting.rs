//! How the two probes find each other: through files in a folder that both see, which needs no port or launcher.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fmt, fs, io, process, thread};

/// An NFS client may take a minute to notice a new file.
const TIMEOUT: Duration = Duration::from_secs(70);
const POLL: Duration = Duration::from_millis(10);

pub struct Meeting<'a> {
    folder: &'a Path,
    name: String,
}

impl<'a> Meeting<'a> {
    pub fn new(folder: &'a Path, host: &str) -> Self {
        Meeting { folder, name: format!("{host}-{}", process::id()) }
    }

    /// Gives the other probe `text`, and returns what it gave on this topic, and whether this one leads.
    pub fn swap(&self, topic: &str, text: &str) -> Result<(String, bool), String> {
        let start = Instant::now();
        let own = format!("{topic}.{}", self.name);
        let wait = || {
            let draft = self.folder.join(format!("draft.{}", self.name));
            fs::write(&draft, text)?;
            fs::rename(draft, self.folder.join(&own))?;
            while start.elapsed() < TIMEOUT {
                // Opening the folder makes a client ask its server.
                for entry in fs::read_dir(self.folder)? {
                    let name = entry?.file_name().to_string_lossy().into_owned();
                    if name != own && name.split('.').next() == Some(topic) {
                        return Ok((fs::read_to_string(self.folder.join(&name))?, own < name));
                    }
                }
                thread::sleep(POLL);
            }
            Err(io::Error::other(format!("it has not come in {TIMEOUT:?}; both hosts must see that folder")))
        };
        wait().map_err(|cause| format!("cannot meet the other probe in {}: {cause}", self.folder.display()))
    }
}

/// A host, and the names of its adapters.
pub struct Card {
    pub host: String,
    pub up: Vec<String>,
    pub down: Vec<String>,
}

impl fmt::Display for Card {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}\n{}\n{}", self.host, self.up.join(" "), self.down.join(" "))
    }
}

impl Card {
    pub fn parse(text: &str) -> Card {
        let line = |number| text.lines().nth(number).unwrap_or_default();
        let names = |number| line(number).split_whitespace().map(String::from).collect();
        Card { host: line(0).into(), up: names(1), down: names(2) }
    }

    /// Pairs its adapters with the other's, by their places: those of one name if there are any, and else in order.
    pub fn rails(&self, other: &Card) -> Vec<(usize, usize)> {
        let namesake = |(own, name)| Some((own, other.up.iter().position(|theirs| theirs == name)?));
        let namesakes = Vec::from_iter(self.up.iter().enumerate().filter_map(namesake));
        if namesakes.is_empty() { (0..self.up.len()).zip(0..other.up.len()).collect() } else { namesakes }
    }
}
