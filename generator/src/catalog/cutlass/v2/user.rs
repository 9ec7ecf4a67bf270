//! Families from a user's TOML file. Each takes its instruction, and whatever it leaves out, from a built-in family.

use std::{cmp::Reverse, collections::HashMap, mem::discriminant, path::Path};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Deserialize;
use tilegen_manifest::{Arch, DataType, cutlass::OpcodeClass, parse_word};

use super::{
    family::{Family, Kind, Math, Order, Output, Tile},
    name, rules, series, tables,
};
use crate::{bad_input, catalog::cutlass::releases, input::read_text};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    family: Vec<toml::Spanned<Entry>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    kind: String,
    architecture: Option<toml::Value>,
    input: String,
    accumulator: Option<String>,
    output: Option<String>,
    #[serde(alias = "channels")]
    alignments: Option<Vec<u32>>,
    output_alignment: Option<u32>,
    #[serde(default)]
    forward_only: bool,
    tiles: Option<Vec<Tile>>,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum UserKind {
    FixedChannels,
    FewChannels,
    Conv2d,
    Conv3d,
    Gemm,
}

impl UserKind {
    const fn with(self, alignments: &[u32]) -> Kind<'_> {
        match self {
            Self::FixedChannels => Kind::FixedChannels(alignments),
            Self::FewChannels => Kind::FewChannels(alignments),
            Self::Conv2d => Kind::Conv2d,
            Self::Conv3d => Kind::Conv3d,
            Self::Gemm => Kind::Gemm,
        }
    }

    fn find_in<'a>(self, family: &Family<'a>) -> Option<Kind<'a>> {
        family.kinds.iter().copied().find(|kind| discriminant(kind) == discriminant(&self.with(&[])))
    }
}

/// A family of CUTLASS 2.x kernels that obeys the rules.
#[derive(Clone, Debug, PartialEq)]
pub struct UserFamily {
    /// Its place among the built-in families.
    base: usize,
    kind: UserKind,
    math: Math,
    outputs: Vec<Output>,
    order: Order,
    alignments: Vec<u32>,
    output_alignment: Option<u32>,
    tiles: Vec<Tile>,
}

/// Reads a families file. Its tiles must fit in the shared memory of one of `architectures`.
pub fn read_families(path: &Path, architectures: &[Arch]) -> Result<Vec<UserFamily>> {
    let (text, shown) = (read_text(path)?, path.display());
    let file: File = toml::from_str(&text).map_err(|error| bad_input!("{shown}: {}", error.to_string().trim_end()))?;
    if file.family.is_empty() {
        return Err(bad_input!("{shown} has no `[[family]]`; add one with a `kind` and an `input`"));
    }
    let mut taken = HashMap::new();
    let read = |entry: toml::Spanned<Entry>| {
        let start = entry.span().start;
        // Built-in tiles that do not fit are left out, as they are from their own family.
        let architectures = if entry.get_ref().tiles.is_some() { architectures } else { &[] };
        let checked = UserFamily::new(entry.into_inner())
            .and_then(|family| family.check(architectures, &mut taken).map(|()| family));
        checked.map_err(|error| bad_input!("{shown}, line {}: {error:#}", text[..start].matches('\n').count() + 1))
    };
    file.family.into_iter().map(read).collect()
}

/// Whether the rules cover a built-in family.
pub fn can_extend(family: &Family) -> bool {
    let has_channels = |kind| matches!(kind, Kind::Conv2d | Kind::FixedChannels(_));
    family.class() == OpcodeClass::TensorOp
        && matches!(family.order, Order::Any | Order::KMajor)
        && family.kinds.iter().copied().any(has_channels)
        && family.maths[0].inputs[0] != DataType::F32
}

impl UserFamily {
    fn new(entry: Entry) -> Result<Self> {
        let element = |key: &'static str, word: &str| parse_word::<DataType>(word).context(key);
        let kind: UserKind = parse_word(&entry.kind).context("kind")?;
        let input = element("input", &entry.input)?;
        let accumulator = entry.accumulator.map(|word| element("accumulator", &word)).transpose()?;
        let architecture = match entry.architecture {
            Some(toml::Value::String(text)) => Some(text.parse::<Arch>()?.version),
            Some(toml::Value::Integer(number)) => Some(number.to_string().parse::<Arch>()?.version),
            Some(_) => bail!("the architecture must be a whole number such as 80, or a string such as \"8.0\""),
            None => None,
        };
        let (place, base, math) = base(kind, architecture, input, accumulator)?;

        let outputs = match entry.output.map(|word| element("output", &word)).transpose()? {
            Some(output) => vec![Output::Exactly(output)],
            None => base.outputs.to_vec(),
        };
        let possible = tables::families().filter(|family| can_extend(family) && family.maths.contains(&math));
        let possible =
            possible.flat_map(|family| family.outputs).map(|output| output.element(math)).unique().collect_vec();
        let output = outputs[0].element(math);
        ensure!(possible.contains(&output), "the output is {output}, but can be {}", possible.iter().join(" or "));

        let inherited = base.alignments_of(kind.find_in(base).unwrap_or(kind.with(base.alignments)));
        let alignments = entry.alignments.unwrap_or_else(|| inherited.to_vec());
        let tiles = entry.tiles.unwrap_or_else(|| base.tiles.to_vec());
        ensure!(
            !alignments.is_empty() && !tiles.is_empty(),
            "a list is empty; leave its key out to get the built-in one"
        );
        Ok(Self {
            base: place,
            kind,
            math,
            outputs,
            order: if entry.forward_only { Order::KMajor } else { base.order },
            alignments: alignments.into_iter().unique().collect(),
            output_alignment: entry.output_alignment,
            tiles,
        })
    }

    /// Lends the family as a row like those of the tables.
    pub(super) fn as_row<T>(&self, borrow: impl FnOnce(&Family) -> T) -> T {
        let base = tables::families().nth(self.base).expect("`new` found it");
        borrow(&Family {
            maths: &[self.math],
            outputs: &self.outputs,
            kinds: &[self.kind.with(&self.alignments)],
            order: self.order,
            alignments: &self.alignments,
            tiles: &self.tiles,
            output_alignment: self.output_alignment,
            ..*base
        })
    }

    /// `taken` has what earlier names stand for, beyond what they spell.
    fn check(&self, architectures: &[Arch], taken: &mut HashMap<String, ([u32; 3], u32)>) -> Result<()> {
        self.as_row(|family| {
            let kind = family.kinds[0];
            if let (Kind::Conv3d, [_, _, ..]) = (kind, family.alignments) {
                bail!("conv3d has one alignment, of 16 bytes; leave the key out");
            }
            for (series, &tile) in series::series(family, kind, true).iter().cartesian_product(family.tiles) {
                let shown = || format!("tile {} with warps {:?}", tile.shape.iter().join("x"), tile.warps);
                rules::check(series, tile).with_context(shown)?;
                let support = family.support(releases::LATEST, series.shared_memory(tile));
                if support.lacks_room(architectures) {
                    bail!("{}: {}; use fewer stages or a smaller tile", shown(), support.shortage(architectures));
                }
                let name = [name::head(series), name::tile(family, kind, tile), name::tail(series)].concat();
                let unspelled = (tile.warps, series.output_alignment(tile));
                ensure!(
                    *taken.entry(name.clone()).or_insert(unspelled) == unspelled,
                    "two kernels would be called {name}, since a name has neither warps nor output alignment; drop one"
                );
            }
            Ok(())
        })
    }
}

/// The built-in family of the latest generation up to `architecture` that multiplies these types.
fn base(
    kind: UserKind,
    architecture: Option<u32>,
    input: DataType,
    accumulator: Option<DataType>,
) -> Result<(usize, &'static Family<'static>, Math)> {
    let candidates = tables::families()
        .enumerate()
        .filter(|(_, family)| can_extend(family) && architecture.is_none_or(|arch| family.architectures[0] <= arch))
        .flat_map(|(place, family)| family.maths.iter().map(move |&math| (place, family, math)))
        .filter(|(_, _, math)| math.inputs[0] == math.inputs[1])
        .collect_vec();
    ensure!(!candidates.is_empty(), "a family needs tensor cores, which start at architecture 70");
    let best = candidates
        .iter()
        .filter(|(_, _, math)| math.inputs[0] == input && accumulator.is_none_or(|wanted| wanted == math.accumulator))
        .min_by_key(|(_, family, _)| (Reverse(family.architectures[0]), kind.find_in(family).is_none()));
    best.copied().with_context(|| {
        let pairs = candidates.iter().map(|(_, _, math)| format!("{} in {}", math.inputs[0], math.accumulator));
        let asked = accumulator.map_or(input.to_string(), |accumulator| format!("{input} in {accumulator}"));
        format!("no family accumulates {asked} here; there are {}", pairs.unique().join(", "))
    })
}
