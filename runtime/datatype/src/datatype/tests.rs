//! The datatype engine against a model that lists every element of the type map.

use std::rc::Rc;

use proptest::prelude::*;

use super::{DEEPEST_NESTING, Datatype, Distribution, Order, Unit, external32};
use crate::test_support::{seeded, view};
use crate::{Class, Span};

#[derive(Clone)]
struct Model {
    real: Rc<Datatype>,
    /// Each element's offset and size.
    elements: Vec<(isize, usize)>,
    bounds: Option<(isize, isize)>,
    /// Whether the bounds were set by hand.
    marked: bool,
}

impl std::fmt::Debug for Model {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?} of {:?} within {:?}", self.real.recipe.combiner, self.elements, self.bounds)
    }
}

impl Model {
    fn extent(&self) -> isize {
        self.bounds.map_or(0, |(low, high)| high - low)
    }

    fn of(real: crate::Result<Rc<Datatype>>, copies: Vec<(isize, &Model)>) -> Model {
        let marked = copies.iter().any(|(_, old)| old.marked);
        let counted = copies.iter().filter(|(_, old)| old.marked == marked);
        let bounds = counted.filter_map(|(at, old)| old.bounds.map(|(low, high)| (at + low, at + high)));
        Model {
            real: real.unwrap(),
            elements: copies
                .iter()
                .flat_map(|(at, old)| old.elements.iter().map(move |(offset, size)| (at + offset, *size)))
                .collect(),
            bounds: bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))),
            marked,
        }
    }

    fn run(&self, start: isize, count: usize) -> impl Iterator<Item = (isize, &Model)> {
        (0..count as isize).map(move |copy| (start + copy * self.extent(), self))
    }

    fn bytes(&self, value: isize, unit: Unit) -> isize {
        if unit == Unit::Bytes { value } else { value * self.extent() }
    }

    /// The elements of an array whose coordinates `keeps` accepts.
    fn cut(
        &self,
        real: crate::Result<Rc<Datatype>>,
        sizes: [usize; 2],
        order: Order,
        keeps: impl Fn(usize, usize) -> bool,
    ) -> Model {
        let coordinates = |at: usize| {
            if order == Order::C { [at / sizes[1], at % sizes[1]] } else { [at % sizes[0], at / sizes[0]] }
        };
        let kept =
            (0..sizes[0] * sizes[1]).filter(|at| (0..2).all(|along| keeps(along, coordinates(*at)[along])));
        let model = Model::of(real, kept.map(|at| (at as isize * self.extent(), self)).collect());
        Model { bounds: Some((0, (sizes[0] * sizes[1]) as isize * self.extent())), marked: true, ..model }
    }
}

fn basic() -> impl Strategy<Value = Model> {
    prop::sample::select(vec![("MPI_CHAR", 1), ("MPI_SHORT", 2), ("MPI_INT", 4), ("MPI_DOUBLE", 8)]).prop_map(
        |(name, size)| Model {
            real: Datatype::named(name).unwrap(),
            elements: vec![(0, size)],
            bounds: Some((0, size as isize)),
            marked: false,
        },
    )
}

fn derived(old: BoxedStrategy<Model>) -> impl Strategy<Value = Model> {
    let unit = || prop::sample::select(vec![Unit::Extents, Unit::Bytes]);
    let order = || prop::sample::select(vec![Order::C, Order::Fortran]);
    let contiguous = (old.clone(), 0..4usize).prop_map(|(old, count)| {
        Model::of(old.real.clone().contiguous(false, count), old.run(0, count).collect())
    });
    let vector = (old.clone(), 0..4usize, 0..3usize, -5..9isize, unit()).prop_map(
        |(old, count, block, stride, unit)| {
            let copies = (0..count as isize).flat_map(|step| old.run(old.bytes(step * stride, unit), block));
            Model::of(old.real.clone().vector(false, count, block, stride, unit), copies.collect())
        },
    );
    let indexed = (old.clone(), prop::collection::vec((0..3usize, -6..12isize), 0..4), unit(), any::<bool>())
        .prop_map(|(old, runs, unit, even)| {
            let (blocks, places): (Vec<_>, Vec<_>) =
                runs.into_iter().map(|(block, at)| (if even { 2 } else { block }, at)).unzip();
            let real = old.real.clone();
            let real = if even {
                real.indexed_block(false, 2, &places, unit)
            } else {
                real.indexed(false, &blocks, &places, unit)
            };
            Model::of(
                real,
                places
                    .iter()
                    .zip(blocks)
                    .flat_map(|(at, block)| old.run(old.bytes(*at, unit), block))
                    .collect(),
            )
        });
    let structure = prop::collection::vec((1..3usize, -16..40isize, old.clone()), 0..4).prop_map(|runs| {
        let (blocks, places, types): (Vec<_>, Vec<_>, Vec<_>) =
            runs.iter().map(|(block, at, old)| (*block, *at, old.real.clone())).collect();
        let real = Datatype::structure(false, &blocks, &places, &types);
        let mut model =
            Model::of(real, runs.iter().flat_map(|(block, at, old)| old.run(*at, *block)).collect());
        let alignment = model.elements.iter().map(|(_, size)| *size).max().unwrap_or(1);
        if let (Some((low, high)), false) = (&mut model.bounds, model.marked) {
            *high = *low + ((*high - *low) as usize).next_multiple_of(alignment) as isize;
        }
        model
    });
    let resized = (old.clone(), -8..8isize, 0..40isize).prop_map(|(old, low, extent)| Model {
        real: old.real.clone().resized(false, low, extent).and_then(Datatype::duplicate).unwrap(),
        bounds: Some((low, low + extent)),
        marked: true,
        ..old
    });
    let subarray =
        (old.clone(), [(0..2usize, 0..3usize, 1..2usize), (0..2usize, 0..3usize, 1..3usize)], order())
            .prop_map(|(old, parts, order)| {
                let [sizes, subsizes, starts] =
                    [parts.map(|it| it.0 + it.1 + it.2), parts.map(|it| it.1), parts.map(|it| it.0)];
                let real = old.real.clone().subarray(false, [&sizes, &subsizes, &starts], order);
                old.cut(real, sizes, order, |along, at| {
                    (starts[along]..starts[along] + subsizes[along]).contains(&at)
                })
            });
    let dimension = || (1..6usize, prop::option::of(1..3usize), 1..3usize);
    let darray =
        (old, [dimension(), dimension()], 0..4usize, order()).prop_map(|(old, shape, rank, order)| {
            let (processes, sizes) = (shape[0].2 * shape[1].2, shape.map(|it| it.0));
            let place = [rank % processes / shape[1].2, rank % shape[1].2];
            let dimensions = shape.map(|(size, block, across)| {
                (size, block.map_or(Distribution::Block, |_| Distribution::Cyclic), block, across)
            });
            let real = old.real.clone().darray(false, (processes, rank % processes), &dimensions, order);
            old.cut(real, sizes, order, |along, at| {
                let (size, block, across) = shape[along];
                at / block.unwrap_or(size.div_ceil(across)) % across == place[along]
            })
        });
    prop_oneof![contiguous, vector, indexed, structure, resized, subarray, darray]
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn a_type_is_its_type_map(model in basic().prop_recursive(3, 12, 3, derived), count in 0..4usize, piece in 1..50usize) {
        let (real, elements) = (&model.real, &model.elements);
        prop_assert_eq!(real.size(), elements.iter().map(|(_, size)| size).sum::<usize>());
        prop_assert_eq!((real.lower_bound(), real.extent()), (model.bounds.map_or(0, |it| it.0), model.extent()));
        let low = elements.iter().map(|(offset, _)| *offset).min().unwrap_or(0);
        let high = elements.iter().map(|(offset, size)| offset + *size as isize).max().unwrap_or(0);
        prop_assert_eq!(real.true_bounds(), (low, high - low));

        let array = Model::of(Ok(real.clone()), model.run(0, count).collect()).elements;
        let origin = array.iter().map(|(offset, size)| offset.unsigned_abs() + size).max().unwrap_or(0);
        let places: Vec<_> = array.iter().flat_map(|(offset, size)| (0..*size).map(move |byte| origin.wrapping_add_signed(*offset) + byte)).collect();
        let mut memory: Vec<_> = (0..2 * origin).map(|at| (at * 131 % 251) as u8).collect();
        let owner = Span::from_bytes(&memory);
        let span = view(&owner, origin, count, real);
        let mut packed = vec![0; places.len()];
        packed.chunks_mut(piece).enumerate().rev().for_each(|(number, into)| span.read(number * piece, into));
        prop_assert_eq!(&packed, &places.iter().map(|place| memory[*place]).collect::<Vec<_>>());

        let (mut before, mut big_endian) = (0, Vec::new());
        for (number, (_, size)) in array.iter().enumerate() {
            prop_assert_eq!((real.elements_in(before), real.bytes_of(number)), (Some(number), Some(before)));
            prop_assert!(*size == 1 || real.elements_in(before + 1).is_none());
            big_endian.extend(packed[before..before + size].iter().rev());
            before += size;
        }
        prop_assert_eq!(&external32::encode(real, count, &packed), &big_endian);
        prop_assert_eq!(&external32::decode(real, count, &big_endian), &packed);

        let fresh: Vec<_> = (0..places.len()).map(|at| (at % 199) as u8).collect();
        fresh.chunks(piece).enumerate().for_each(|(number, from)| span.slice(number * piece..span.len()).write(0, from));
        places.iter().zip(fresh).for_each(|(place, byte)| memory[*place] = byte);
        prop_assert_eq!(owner.to_vec(), memory);
    }
}

#[test]
fn types_too_large_or_too_deep_are_refused() {
    let int = || Datatype::named("MPI_INT").unwrap();
    let class = |result: crate::Result<Rc<Datatype>>| result.err().map(|error| error.class());
    assert_eq!(class(int().contiguous(true, usize::MAX / 4)), Some(Class::ValueTooLarge));
    assert_eq!(class(int().vector(true, 3, 1, isize::MAX / 2, Unit::Extents)), Some(Class::ValueTooLarge));
    let nest = |depth| (0..depth).try_fold(int(), |old, _| old.vector(false, 1, 1, 1, Unit::Extents));
    assert_eq!((class(nest(DEEPEST_NESTING)), class(nest(DEEPEST_NESTING + 1))), (None, Some(Class::Type)));
}

#[test]
fn external32_narrows_a_long_and_keeps_its_sign() {
    let long = Datatype::named("MPI_LONG").unwrap();
    let external = external32::encode(&long, 1, &(-2i64).to_ne_bytes());
    assert_eq!(external, [0xff, 0xff, 0xff, 0xfe]);
    assert_eq!(external32::decode(&long, 1, &external), (-2i64).to_ne_bytes());
}
