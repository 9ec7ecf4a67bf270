//! A problem with its buffers, checked for type and length before any kernel sees them.

use strum::VariantArray;
use tilegen_manifest::{ConvKind, DataType, Problem};

use super::{Element, Error, Loan, Readable, ShortBuffer, Stream, Writable};
use crate::{
    abi::{RawArguments, RawProblem, Scalars, Slot},
    shape::Shape,
};

/// Anything at all, kept only to be dropped.
trait Guard {}

impl<T> Guard for T {}

struct Given<'a> {
    address: u64,
    bytes: u64,
    types: &'static [DataType],
    type_name: &'static str,
    writable: bool,
    _guard: Box<dyn Guard + 'a>,
}

impl<'a> Given<'a> {
    fn new<T: Element>(loan: Loan<impl Sized + 'a>, writable: bool) -> Self {
        Self {
            address: loan.address,
            bytes: loan.length.saturating_mul(size_of::<T>()) as u64,
            types: T::TYPES,
            type_name: std::any::type_name::<T>(),
            writable,
            _guard: Box::new(loan.guard),
        }
    }
}

/// One convolution on one stream: `result = activation(alpha * scale * convolution(a, b) + bias + beta * result)`.
#[must_use = "pass it to `Registry::run` or `Kernel::run`"]
pub struct Call<'a, S> {
    stream: &'a S,
    problem: &'a Problem,
    scalars: Scalars,
    buffers: [Option<Given<'a>>; Slot::VARIANTS.len()],
    workspace: Option<Given<'a>>,
    /// Such a buffer is never borrowed, as a binding would then make the stream wait on another context.
    out_of_reach: Option<String>,
}

impl<'a, S: Stream> Call<'a, S> {
    /// In fprop the buffers are input, filter and output; in dgrad output, filter and input; in wgrad output, input and
    /// filter.
    pub fn new<A: Element, B: Element, R: Element>(
        stream: &'a S,
        problem: &'a Problem,
        a: &'a impl Readable<A, S>,
        b: &'a impl Readable<B, S>,
        result: &'a mut impl Writable<R, S>,
    ) -> Self {
        let call = Self {
            stream,
            problem,
            scalars: Scalars::default(),
            buffers: Default::default(),
            workspace: None,
            out_of_reach: None,
        };
        call.reading(Slot::A, a).reading(Slot::B, b).writing(Slot::Result, result)
    }

    pub fn scalars(self, scalars: Scalars) -> Self {
        Self { scalars, ..self }
    }

    pub fn bias<T: Element>(self, bias: &'a impl Readable<T, S>) -> Self {
        self.reading(Slot::Bias, bias)
    }

    /// Where wgrad writes the bias gradient.
    pub fn bias_gradient<T: Element>(self, gradient: &'a mut impl Writable<T, S>) -> Self {
        self.writing(Slot::Bias, gradient)
    }

    pub fn scale<T: Element>(self, scale: &'a impl Readable<T, S>) -> Self {
        self.reading(Slot::Scale, scale)
    }

    /// Reads each byte of a `u8` input as `byte * scale + offset`, with one of each per channel.
    pub fn normalize(self, scale: &'a impl Readable<f32, S>, offset: &'a impl Readable<f32, S>) -> Self {
        self.reading(Slot::InputScale, scale).reading(Slot::InputOffset, offset)
    }

    /// At least [`Kernel::workspace_size`](super::Kernel::workspace_size) bytes, holding anything.
    pub fn workspace(self, workspace: &'a mut impl Writable<u8, S>) -> Self {
        if !workspace.is_within_reach(self.stream) {
            return Self { out_of_reach: Some("workspace".to_owned()), ..self };
        }
        Self { workspace: Some(Given::new::<u8>(workspace.lend_mut(self.stream), true)), ..self }
    }

    fn reading<T: Element>(mut self, slot: Slot, buffer: &'a impl Readable<T, S>) -> Self {
        if !buffer.is_within_reach(self.stream) {
            return Self { out_of_reach: Some(format!("buffer {slot:?}")), ..self };
        }
        self.buffers[slot as usize] = Some(Given::new::<T>(buffer.lend(self.stream), false));
        self
    }

    fn writing<T: Element>(mut self, slot: Slot, buffer: &'a mut impl Writable<T, S>) -> Self {
        if !buffer.is_within_reach(self.stream) {
            return Self { out_of_reach: Some(format!("buffer {slot:?}")), ..self };
        }
        self.buffers[slot as usize] = Some(Given::new::<T>(buffer.lend_mut(self.stream), true));
        self
    }

    /// Checks the buffers that are given. The registry checks the rest, such as that none is missing.
    pub(super) fn prepare(&self) -> Result<(RawProblem, RawArguments, u64), Error> {
        if let Some(name) = &self.out_of_reach {
            return Err(Error::OutOfReach(name.clone()));
        }
        for (&slot, given) in Slot::VARIANTS.iter().zip(&self.buffers) {
            let Some(given) = given else { continue };
            let shape = Shape::of(self.problem, slot).ok_or(Error::Unused(slot))?;
            if !given.types.contains(&shape.element) {
                return Err(Error::WrongType { slot, given: given.type_name, needed: shape.element });
            }
            if given.bytes < shape.bytes() {
                return Err(Error::ShortBuffer(ShortBuffer { slot, bytes: given.bytes, needed: shape.bytes() }));
            }
            if slot == Slot::Bias && self.problem.conv_kind == ConvKind::Wgrad && !given.writable {
                return Err(Error::ReadOnlyBias);
            }
        }
        let address = |slot| self.buffers[slot as usize].as_ref().map_or(0, |given| given.address);
        let (workspace, bytes) = self.workspace.as_ref().map_or((0, 0), |given| (given.address, given.bytes));
        let arguments = RawArguments::new(self.scalars, address).with_workspace(workspace, bytes);
        Ok((self.problem.into(), arguments, self.stream.bind()?))
    }
}
