//! PMI-1's name service. Services and ports are words here.

use std::collections::BTreeMap;

use crate::Result;
use crate::wire::{Message, malformed};

/// A request to the name service.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NameRequest {
    Publish { service: String, port: String },
    Lookup { service: String },
    Unpublish { service: String },
}

/// The name service's answer: the port that was looked up, an empty word for another success, or `None` for a refusal.
pub type NameAnswer = Option<String>;

impl NameRequest {
    pub fn parse(line: &[u8]) -> Result<NameRequest> {
        let message = Message::parse(line)?;
        let service = message.required("service")?;
        match message.command {
            "publish_name" => Ok(NameRequest::Publish { service, port: message.required("port")? }),
            "lookup_name" => Ok(NameRequest::Lookup { service }),
            "unpublish_name" => Ok(NameRequest::Unpublish { service }),
            _ => Err(malformed(line)),
        }
    }

    /// Returns the request as a line, without its newline.
    pub fn line(&self) -> String {
        match self {
            NameRequest::Publish { service, port } => {
                format!("cmd=publish_name service={service} port={port}")
            }
            NameRequest::Lookup { service } => format!("cmd=lookup_name service={service}"),
            NameRequest::Unpublish { service } => format!("cmd=unpublish_name service={service}"),
        }
    }

    pub(crate) fn answer_command(&self) -> &'static str {
        match self {
            NameRequest::Publish { .. } => "publish_result",
            NameRequest::Lookup { .. } => "lookup_result",
            NameRequest::Unpublish { .. } => "unpublish_result",
        }
    }

    /// Reads a line that [`NameRequest::answer_line`] wrote.
    pub fn parse_answer(&self, line: &[u8]) -> Result<NameAnswer> {
        let answer = Message::parse(line)?;
        if answer.command == self.answer_command() { Ok(read_answer(answer)) } else { Err(malformed(line)) }
    }

    pub fn answer_line(&self, answer: NameAnswer) -> String {
        let command = self.answer_command();
        match answer {
            None => format!("cmd={command} rc=1 info=fail msg=refused\n"),
            Some(port) if port.is_empty() => format!("cmd={command} rc=0 info=ok\n"),
            Some(port) => format!("cmd={command} rc=0 info=ok port={port}\n"),
        }
    }
}

/// Reads an answer that has been parsed. Slurm says only in `info` that it refuses.
pub fn read_answer(answer: Message) -> NameAnswer {
    (answer.succeeded() && answer.field("info") != Some("fail"))
        .then(|| answer.field("port").unwrap_or_default().into())
}

/// The ports that have been published, by their services' names.
#[derive(Default)]
pub struct NameTable(BTreeMap<String, String>);

impl NameTable {
    /// Carries out a request. A name that is taken cannot be published again.
    pub fn answer(&mut self, request: &NameRequest) -> NameAnswer {
        match request {
            NameRequest::Publish { service, .. } if self.0.contains_key(service) => None,
            NameRequest::Publish { service, port } => {
                self.0.insert(service.clone(), port.clone());
                Some(String::new())
            }
            NameRequest::Lookup { service } => self.0.get(service).cloned(),
            NameRequest::Unpublish { service } => self.0.remove(service).map(|_| String::new()),
        }
    }
}
