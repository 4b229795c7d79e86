//! Reads the probe's DWARF into a table of C types.

use std::collections::BTreeMap;

use gimli::{AttributeValue, EndianSlice, RelocateReader, RunTimeEndian, constants as dw};
use object::{Object, ObjectSection, RelocationMap};

use crate::c_types::{Member, Type, TypeId, Types, VOID};
use crate::error::Error;

/// What the probe's debug information declares.
#[derive(Default)]
pub struct DebugInfo {
    pub types: Types,
    pub variables: BTreeMap<String, TypeId>,
    pub typedefs: BTreeMap<String, TypeId>,
    pub enumerators: BTreeMap<String, i128>,
}

/// One DWARF entry, with the attributes that describe a C type.
struct Entry {
    id: TypeId,
    tag: gimli::DwTag,
    name: String,
    target: TypeId,
    encoding: Option<gimli::DwAte>,
    numbers: Vec<(gimli::DwAt, i128)>,
    children: Vec<Entry>,
}

/// An object file's debug sections refer to each other through relocations that are not yet applied.
#[derive(Debug, Clone, Copy)]
struct Relocations<'a>(&'a RelocationMap);

type Reader<'a> = RelocateReader<EndianSlice<'a, RunTimeEndian>, Relocations<'a>>;

impl gimli::Relocate for Relocations<'_> {
    fn relocate_address(&self, offset: usize, value: u64) -> gimli::Result<u64> {
        Ok(self.0.relocate(offset as u64, value))
    }

    fn relocate_offset(&self, offset: usize, value: usize) -> gimli::Result<usize> {
        Ok(self.0.relocate(offset as u64, value as u64) as usize)
    }
}

impl DebugInfo {
    pub fn read(object: &object::File) -> Result<DebugInfo, Error> {
        let sections = gimli::DwarfSections::load(|id| match object.section_by_name(id.name()) {
            Some(section) => object::Result::Ok((section.data()?, section.relocation_map()?)),
            None => Ok(Default::default()),
        })?;
        let endian = if object.is_little_endian() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let dwarf =
            sections.borrow(|(data, map)| Reader::new(EndianSlice::new(data, endian), Relocations(map)));
        let unit = dwarf.units().next()?.ok_or_else(|| Error::Probe("it has no debug information".into()))?;
        let unit = dwarf.unit(unit)?;
        let root = Entry::read(unit.unit_ref(&dwarf), unit.entries_tree(None)?.root()?)?;

        let mut info = DebugInfo::default();
        root.children.iter().for_each(|entry| info.add(entry));
        Ok(info)
    }

    fn add(&mut self, entry: &Entry) {
        match entry.tag {
            dw::DW_TAG_variable => _ = self.variables.insert(entry.name.clone(), entry.target),
            dw::DW_TAG_typedef => _ = self.typedefs.insert(entry.name.clone(), entry.target),
            dw::DW_TAG_enumerator => {
                self.enumerators.insert(entry.name.clone(), entry.number(dw::DW_AT_const_value).unwrap_or(0));
            }
            // MPICH's experimental tool interface numbers the procedures anew in each release.
            dw::DW_TAG_enumeration_type if entry.name.starts_with("QMPI_") => {}
            dw::DW_TAG_subprogram => {}
            _ => entry.children.iter().for_each(|child| self.add(child)),
        }
        if let Some(described) = entry.as_type() {
            self.types.insert(entry.id, described);
        }
    }
}

impl Entry {
    fn read<'a>(
        unit: gimli::UnitRef<Reader<'a>>,
        node: gimli::EntriesTreeNode<Reader<'a>>,
    ) -> gimli::Result<Entry> {
        let id = node.entry().offset().0;
        let tag = node.entry().tag();
        let mut entry = Entry {
            id,
            tag,
            name: String::new(),
            target: VOID,
            encoding: None,
            numbers: vec![],
            children: vec![],
        };
        let mut attributes = node.entry().attrs();
        while let Some(attribute) = attributes.next()? {
            match (attribute.name(), attribute.value()) {
                (dw::DW_AT_name, name) => {
                    entry.name = gimli::Reader::to_string_lossy(&unit.attr_string(name)?)?.into_owned();
                }
                (dw::DW_AT_type, AttributeValue::UnitRef(offset)) => entry.target = offset.0,
                (_, AttributeValue::Encoding(encoding)) => entry.encoding = Some(encoding),
                (name, AttributeValue::Sdata(number)) => entry.numbers.push((name, number.into())),
                (name, value) => {
                    entry.numbers.extend(value.udata_value().map(|number| (name, number.into())))
                }
            }
        }
        let mut children = node.children();
        while let Some(child) = children.next()? {
            entry.children.push(Entry::read(unit, child)?);
        }
        Ok(entry)
    }

    fn number(&self, attribute: gimli::DwAt) -> Option<i128> {
        self.numbers.iter().find(|(name, _)| *name == attribute).map(|(_, number)| *number)
    }

    fn children(&self, tag: gimli::DwTag) -> impl Iterator<Item = &Entry> {
        self.children.iter().filter(move |child| child.tag == tag)
    }

    fn as_type(&self) -> Option<Type> {
        let name = self.name.clone();
        let size = self.number(dw::DW_AT_byte_size);
        Some(match self.tag {
            dw::DW_TAG_base_type => Type::Scalar { class: self.class(), name, size: size? },
            dw::DW_TAG_enumeration_type => Type::Scalar { class: "int", name: "enum".into(), size: size? },
            dw::DW_TAG_pointer_type => Type::Pointer(self.target),
            dw::DW_TAG_typedef => Type::Alias(name, self.target),
            dw::DW_TAG_const_type => Type::Qualified("const", self.target),
            dw::DW_TAG_volatile_type => Type::Qualified("volatile", self.target),
            dw::DW_TAG_restrict_type => Type::Qualified("restrict", self.target),
            dw::DW_TAG_array_type => {
                Type::Array(self.target, self.children(dw::DW_TAG_subrange_type).map(Entry::length).collect())
            }
            dw::DW_TAG_structure_type | dw::DW_TAG_union_type => Type::Record {
                name,
                size,
                members: self.children(dw::DW_TAG_member).map(Entry::member).collect(),
            },
            dw::DW_TAG_subroutine_type => Type::Function {
                returns: self.target,
                parameters: self.children(dw::DW_TAG_formal_parameter).map(|child| child.target).collect(),
                variadic: self.children(dw::DW_TAG_unspecified_parameters).next().is_some(),
            },
            _ => return None,
        })
    }

    fn class(&self) -> &'static str {
        match self.encoding {
            Some(dw::DW_ATE_signed | dw::DW_ATE_signed_char) => "int",
            Some(dw::DW_ATE_float) => "float",
            Some(dw::DW_ATE_complex_float) => "complex",
            _ => "uint",
        }
    }

    fn length(&self) -> Option<i128> {
        self.number(dw::DW_AT_count).or(self.number(dw::DW_AT_upper_bound).map(|last| last + 1))
    }

    fn member(&self) -> Member {
        let offset = self.number(dw::DW_AT_data_member_location).unwrap_or(0);
        let bit = self.number(dw::DW_AT_data_bit_offset).or(self.number(dw::DW_AT_bit_offset));
        let place = match bit.zip(self.number(dw::DW_AT_bit_size)) {
            Some((bit, width)) => format!("{offset}.{bit}:{width}"),
            None => offset.to_string(),
        };
        Member { name: self.name.clone(), place, of: self.target }
    }
}
