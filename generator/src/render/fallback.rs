//! Which kernels are compiled a second time, to portable PTX, so that a library serves GPUs newer than its own.

use std::collections::HashMap;

use itertools::Itertools;
use tilegen_manifest::{Arch, Backend, Features, Manifest};

/// By symbol, the PTX architecture of each native or reference kernel that no portable kernel can stand in for.
pub type Fallbacks<'a> = HashMap<&'a str, Arch>;

/// There are none if only architectures such as `90a` were asked for, which name one GPU each.
pub fn fallbacks(Manifest { kernels, architectures, .. }: &Manifest) -> Fallbacks<'_> {
    if architectures.iter().all(|arch| arch.features != Features::Portable) {
        return Fallbacks::new();
    }
    let ours = kernels.iter().filter(|kernel| kernel.backend() != Backend::Cutlass);
    let alike =
        ours.into_group_map_by(|kernel| (kernel.backend(), kernel.conv_kind, kernel.accumulator, &kernel.takes));
    let mut fallbacks = Fallbacks::new();
    for kernels in alike.into_values() {
        if kernels.iter().flat_map(|kernel| &kernel.architectures).all(|arch| arch.features != Features::Portable) {
            fallbacks.extend(kernels.into_iter().filter_map(|kernel| {
                Some((kernel.symbol.as_str(), Arch::portable(kernel.architectures.iter().min()?.version)))
            }));
        }
    }
    fallbacks
}
