//! A real registry whose kernels run on the host.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use itertools::Itertools;
use tilegen::{
    Problem, Registry,
    manifest::{Arch, Backend, Manifest},
};
use tilegen_generator::{Request, problems::NamedProblem, toolchain::Toolchain};

use crate::{beside_tests, exits, reference_kernels};

pub const LAYERS: &str = "name,n,h,w,c,k,r,s,stride,pad\nstem,1,9,8,3,64,3,3,2,1\n";

/// The row of [`LAYERS`].
pub const STEM: Problem = Problem {
    stride: [1, 2, 2],
    pad_begin: [0, 1, 1],
    pad_end: [0, 1, 1],
    ..Problem::new(1, [1, 9, 8], 3, 64, [1, 3, 3])
};

/// These take any channel count.
pub const CUTLASS_ANY: &str = "cutlass_tensorop_f16_s1688fprop_few_channels_f16_128x*_32x2_nhwc_align1";
pub const CUTLASS_ALIGNED: &str = "cutlass_tensorop_f16_s16816fprop_fixed_channels_f16_128x128_32x4_nhwc_align8";

pub struct Mock {
    /// An output folder, which also holds the stand-in for the driver.
    pub folder: PathBuf,
    pub manifest: Manifest,
    pub registry: Registry,
}

/// Native kernels fitted to [`STEM`], a few of CUTLASS's, and the reference ones, for SM80.
pub static MOCK: LazyLock<Mock> = LazyLock::new(|| {
    let request = Request { architectures: vec![Arch::portable(80)], ..Request::default() };
    let fitted = Request { problems: vec![NamedProblem { name: "stem".into(), problem: STEM }], ..request.clone() };
    let cutlass = Request { kernels: format!("{CUTLASS_ANY},{CUTLASS_ALIGNED}"), ..request.clone() };
    let kernels = [fitted, cutlass].into_iter().flat_map(|request| request.manifest().unwrap().kernels);
    let manifest = request.manifest_of(kernels.chain(reference_kernels()).collect(), Vec::new());
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mock");
    tilegen_generator::generate(&manifest, &folder).unwrap();
    let driver = folder.join("libcuda.so.1");
    exits(0, compiler(&folder).args(["-shared", "-o"]).arg(&driver).arg(beside_tests("mock/cuda.cpp")));
    Mock { registry: link(&folder, &driver), folder, manifest }
});

/// The C++ compiler, with the headers of CUDA and of the output in `folder`.
pub fn compiler(folder: &Path) -> Command {
    let toolchain = Toolchain::find(&Default::default()).unwrap();
    let mut command = Command::new(toolchain.host.compiler);
    command.current_dir(folder).args(["-O1", "-fPIC", "-Wall", "-Wextra", "-Werror", "-Iinclude"]);
    command.arg("-isystem").arg(toolchain.cuda.include_dir).arg("-I").arg(beside_tests("mock"));
    command
}

/// Makes the library of a generated folder.
pub fn link(folder: &Path, driver: &Path) -> Registry {
    let manifest = Manifest::from_json(&fs::read_to_string(folder.join("manifest.json")).unwrap()).unwrap();
    let mut definitions = manifest.kernels.iter().unique_by(|kernel| &kernel.symbol).map(|kernel| {
        let kind = if kernel.backend() == Backend::Cutlass { "MOCK_HOST_KERNEL" } else { "MOCK_KERNEL" };
        format!("{kind}({}, \"{}\")", kernel.symbol, kernel.name)
    });
    fs::write(folder.join("kernels.cpp"), format!("#include \"kernels.h\"\n{}\n", definitions.join("\n"))).unwrap();
    fs::create_dir_all(folder.join("lib")).unwrap();
    let library = folder.join(format!("lib/lib{}.so", manifest.name));
    let sources = ["kernels.cpp", "src/registry/functions.cpp", "src/registry/registry.cpp"];
    exits(0, compiler(folder).args(["-std=c++17", "-shared", "-o"]).arg(&library).args(sources).arg(driver));
    unsafe { Registry::open(library) }.unwrap()
}

impl Mock {
    /// tilegen on this library and its driver, in `folder`.
    pub fn tilegen(&self, folder: &Path, arguments: &[&str]) -> Command {
        let mut command = crate::tilegen(folder, arguments);
        command.arg("--library").arg(&self.folder).env("LD_LIBRARY_PATH", &self.folder);
        command
    }

    pub fn names(&self, backend: Backend) -> Vec<&str> {
        let kernels = self.manifest.kernels.iter().filter(|kernel| kernel.backend() == backend);
        kernels.map(|kernel| kernel.name.as_str()).collect()
    }
}

/// A folder that holds [`LAYERS`] as `layers.csv`.
pub fn workplace() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("layers.csv"), LAYERS).unwrap();
    folder
}
