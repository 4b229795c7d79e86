//! The hosts' shapes, learnt only when a job's placement depends on them.

use std::collections::{BTreeSet, HashMap};

use crate::Result;
use crate::topology::Shape;

type Survey<'a> = &'a dyn Fn(&[String]) -> Result<Vec<Shape>>;

pub struct Shapes<'a> {
    known: HashMap<String, Shape>,
    survey: Survey<'a>,
}

impl<'a> Shapes<'a> {
    pub fn new(survey: Survey<'a>) -> Shapes<'a> {
        Shapes { known: HashMap::new(), survey }
    }

    pub fn of<'n>(&mut self, names: impl Iterator<Item = &'n String> + Clone) -> Result<Vec<&Shape>> {
        let unknown = BTreeSet::from_iter(names.clone().filter(|name| !self.known.contains_key(*name)));
        let unknown = Vec::from_iter(unknown.into_iter().cloned());
        if !unknown.is_empty() {
            let shapes = (self.survey)(&unknown)?;
            self.known.extend(unknown.into_iter().zip(shapes));
        }
        Ok(names.map(|name| &self.known[name]).collect())
    }
}
