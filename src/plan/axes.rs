//! One stack's compiler, CUDA and fabric axes, checked against what is declared and what it serves.

use std::collections::{BTreeMap, BTreeSet};

use super::stack::Stack;
use crate::config::{self, Config, Exclusion, Fabric, NO_CUDA};
use crate::error::{Error, Result};

/// The values on one stack's three axes, and the rules that exclude cells.
pub struct Axes<'a> {
    compilers: Vec<&'a str>,
    toolkits: Vec<&'a str>,
    pub fabrics: Vec<Fabric>,
    exclusions: &'a [Exclusion],
    /// Why a toolkit that is on the axis only by default has no builds.
    without_cuda: Option<String>,
}

impl<'a> Axes<'a> {
    pub fn new<C>(
        config: &'a Config,
        declared: &'a config::Stack,
        stack: &Stack,
        compilers: &'a BTreeMap<String, C>,
    ) -> Result<Self> {
        let blame = |key, index: usize, error| {
            config.source.blame(&["stack", &stack.name, key, &index.to_string()], error)
        };
        let all_compilers: BTreeSet<&str> = compilers.keys().map(String::as_str).collect();
        let all_toolkits: BTreeSet<&str> = config.cuda.keys().map(String::as_str).chain([NO_CUDA]).collect();
        let known = |table: &str, all: &BTreeSet<&str>, name: &str| match all.contains(name) {
            true => Ok(()),
            false => Err(Error::usage(format!("there is no [{table}.{name}]")).choices(name, all)),
        };
        let axis = |key, table, listed: &'a Option<Vec<String>>, all: &BTreeSet<&'a str>| {
            let Some(listed) = listed else { return Ok(all.iter().copied().collect()) };
            for (index, name) in listed.iter().enumerate() {
                known(table, all, name).map_err(|error| blame(key, index, error))?;
            }
            distinct(listed.iter().map(String::as_str)).map_err(|(index, error)| blame(key, index, error))
        };
        let compilers = axis("compilers", "compiler", &declared.compilers, &all_compilers)?;
        let mut toolkits: Vec<&str> = axis("cuda", "cuda", &declared.cuda, &all_toolkits)?;

        let without_cuda = stack.why_no_cuda(declared.cuda.is_some());
        let asks_for_cuda = declared.cuda.iter().flatten().position(|name| name != NO_CUDA);
        if let (Some(index), Some(why)) = (asks_for_cuda, &without_cuda) {
            let error =
                Error::usage(why).help("take it off this axis; a stack with `source` can build with CUDA");
            return Err(blame("cuda", index, error));
        }
        toolkits.sort_by_key(|&name| name != NO_CUDA);

        let served = stack.fabrics();
        let fabrics = match &declared.fabrics {
            Some(listed) => {
                distinct(listed.iter().copied()).map_err(|(index, error)| blame("fabrics", index, error))?
            }
            None => stack.default_fabrics(),
        };
        if let Some(index) = fabrics.iter().position(|fabric| !served.contains(fabric)) {
            let served: Vec<_> = served.iter().map(|fabric| fabric.name()).collect();
            let error = Error::usage(format!("{} does not serve the fabric {}", stack.name, fabrics[index]));
            return Err(blame("fabrics", index, error.help(format!("it serves: {}", served.join(", ")))));
        }

        for (index, Exclusion { compiler, cuda, fabric, .. }) in declared.exclude.iter().enumerate() {
            let check = || {
                if compiler.is_none() && cuda.is_none() && fabric.is_none() {
                    let error = Error::usage("this would exclude every cell");
                    return Err(error.help("give it a `compiler`, `cuda` or `fabric`"));
                }
                if let Some(name) = compiler {
                    known("compiler", &all_compilers, name)?;
                }
                if let Some(name) = cuda {
                    known("cuda", &all_toolkits, name)?;
                }
                Ok(())
            };
            check().map_err(|error| blame("exclude", index, error))?;
        }
        Ok(Axes { compilers, toolkits, fabrics, exclusions: &declared.exclude, without_cuda })
    }

    pub fn size(&self) -> usize {
        self.compilers.len() * self.toolkits.len() * self.fabrics.len()
    }

    /// Returns the compiler, toolkit and fabric of every cell, excluded or not.
    pub fn cells(&self) -> impl Iterator<Item = (&'a str, &'a str, Fabric)> {
        self.compilers.iter().flat_map(move |&compiler| {
            self.toolkits
                .iter()
                .flat_map(move |&cuda| self.fabrics.iter().map(move |&fabric| (compiler, cuda, fabric)))
        })
    }

    /// Returns the CUDA cell of this compiler that is most like the one with this fabric.
    pub fn nearest_with_cuda(&self, compiler: &str, fabric: Fabric) -> Option<(&'a str, Fabric)> {
        let toolkits = self.toolkits.iter().filter(|cuda| **cuda != NO_CUDA);
        let cells = toolkits.flat_map(|&cuda| self.fabrics.iter().map(move |&fabric| (cuda, fabric)));
        cells
            .filter(|&(cuda, fabric)| self.why_excluded(compiler, cuda, fabric).is_none())
            .min_by_key(|&(_, other)| other != fabric)
    }

    /// Says why a cell is excluded, if it is.
    pub fn why_excluded(&self, compiler: &str, cuda: &str, fabric: Fabric) -> Option<String> {
        let matching = self.exclusions.iter().find(|rule| {
            rule.compiler.as_ref().is_none_or(|name| name == compiler)
                && rule.cuda.as_ref().is_none_or(|name| name == cuda)
                && rule.fabric.is_none_or(|name| name == fabric)
        });
        let Some(rule) = matching else { return self.without_cuda.clone().filter(|_| cuda != NO_CUDA) };
        let keys = [
            ("compiler", rule.compiler.as_deref()),
            ("cuda", rule.cuda.as_deref()),
            ("fabric", rule.fabric.map(Fabric::name)),
        ];
        let keys: Vec<_> =
            keys.iter().filter_map(|&(key, value)| Some(format!("{key} = {:?}", value?))).collect();
        Some(rule.reason.clone().unwrap_or_else(|| format!("excluded by {{ {} }}", keys.join(", "))))
    }
}

/// Checks that an axis has at least one value, and none twice. The error comes with the index to point at.
fn distinct<T: Ord + Copy + std::fmt::Display>(
    values: impl Iterator<Item = T>,
) -> std::result::Result<Vec<T>, (usize, Error)> {
    let values: Vec<T> = values.collect();
    let mut seen = BTreeSet::new();
    match values.iter().position(|&value| !seen.insert(value)) {
        Some(index) => {
            Err((index, Error::usage(format!("{} is listed twice", values[index])).help("remove one")))
        }
        None if values.is_empty() => Err((
            0,
            Error::usage("this axis is empty").help("list a value, or remove the line for the default"),
        )),
        None => Ok(values),
    }
}
