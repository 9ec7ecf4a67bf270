//! Compiles emitted kernels for the machine of `machine.cpp`, and runs them.

use std::{
    ffi::{CStr, c_char, c_void},
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use libloading::Library;
use tempfile::TempDir;
use tilegen::{
    abi::{RawArguments, RawProblem, Slot},
    case::{Case, is_written},
};
use tilegen_generator::Request;
use tilegen_manifest::{
    Arch, Design, Features, Kernel, Manifest,
    native::{Block, Launch},
};

const HERE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/host");

static MACHINE: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("libmachine{}.so", std::process::id()));
    let headers = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/templates/include");
    // Fortified jumps refuse to change stacks.
    compile(
        Command::new("c++").args([
            "-U_FORTIFY_SOURCE",
            headers,
            &format!("-I{HERE}/include"),
            &format!("{HERE}/machine.cpp"),
        ]),
        &library,
    );
    library
});

fn compile(command: &mut Command, library: &Path) {
    command.args(["-std=c++17", "-O1", "-shared", "-fPIC", "-w", "-o"]).arg(library);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

pub struct Emulator {
    pub manifest: Manifest,
    architecture: Arch,
    out: TempDir,
}

impl Emulator {
    pub fn new(request: &Request, architecture: Arch) -> Self {
        let (manifest, out) = (request.manifest().unwrap(), TempDir::new().unwrap());
        tilegen_generator::generate(&manifest, out.path()).unwrap();
        Self { manifest, architecture, out }
    }

    pub fn compile(&self, kernel: &Kernel) -> Compiled {
        let Design::Native(design) = &kernel.design else { panic!("{} is not native", kernel.name) };
        let library = self.out.path().join(format!("{}.so", kernel.name));
        let mut command = Command::new("c++");
        // Our folder comes first, so that its ptx/ stands in for the product's.
        command.current_dir(&self.out).args([&format!("-I{HERE}/include"), "-Iinclude"]);
        command.arg(format!("-D__CUDA_ARCH__={}0", self.architecture.version));
        command.args((self.architecture.features == Features::Specific).then_some("-D__CUDA_ARCH_FEAT_SM90_ALL"));
        compile(command.args(["-xc++", &kernel.source, "-xnone"]).arg(&*MACHINE), &library);
        let library = unsafe { Library::new(&library) }.unwrap();
        Compiled { library, symbol: kernel.symbol.clone(), launch: design.launch.clone() }
    }
}

pub struct Compiled {
    library: Library,
    symbol: String,
    launch: Launch,
}

#[repr(C)]
struct Region {
    start: *const c_void,
    bytes: u64,
    writable: bool,
}

type RunGrid = unsafe extern "C" fn(
    *const c_void,
    &RawProblem,
    &RawArguments,
    *const Region,
    usize,
    u32,
    u32,
    u32,
) -> *const c_char;

impl Compiled {
    pub fn run(&self, case: &Case, blocks: u32) -> Result<(), String> {
        self.run_and_inspect(case, blocks, |_| {})
    }

    pub fn run_and_inspect(&self, case: &Case, blocks: u32, inspect: impl FnOnce(&RawArguments)) -> Result<(), String> {
        let mut fault = String::new();
        let verdict = case.run_on_host(|problem, arguments| {
            fault = self.launch(case, problem, arguments, blocks);
            inspect(arguments);
        });
        if fault.is_empty() { verdict.map_err(|mismatch| mismatch.to_string()) } else { Err(fault) }
    }

    fn launch(&self, case: &Case, problem: &RawProblem, arguments: &RawArguments, blocks: u32) -> String {
        let start = |slot| match slot {
            Slot::A => arguments.a,
            Slot::B => arguments.b,
            Slot::Result => arguments.result,
            Slot::Bias => arguments.bias,
            Slot::Scale => arguments.scale,
            Slot::InputScale => arguments.input_scale.cast(),
            Slot::InputOffset => arguments.input_offset.cast(),
        };
        let mut regions: Vec<_> = (case.buffers.iter())
            .map(|(&slot, buffer)| Region {
                start: start(slot),
                bytes: buffer.shape.bytes(),
                writable: is_written(&case.recipe.problem, slot),
            })
            .collect();
        let Launch { threads, shared_memory, passes, later_block, workspace_per_block, .. } = self.launch;
        let bytes = u64::from(workspace_per_block * blocks);
        let mut workspace = vec![u128::MAX; bytes as usize / 16];
        let workspace = workspace.as_mut_ptr().cast();
        regions.push(Region { start: workspace, bytes, writable: true });
        let run_pass = |pass| unsafe {
            let arguments = RawArguments { workspace, workspace_bytes: bytes, pass, ..*arguments };
            let Block { threads, shared_memory } =
                later_block.filter(|_| pass > 0).unwrap_or(Block { threads, shared_memory });
            let kernel = *self.library.get(self.symbol.as_str()).unwrap();
            let run_grid = self.library.get::<RunGrid>("run_grid").unwrap();
            let fault =
                run_grid(kernel, problem, &arguments, regions.as_ptr(), regions.len(), blocks, threads, shared_memory);
            CStr::from_ptr(fault).to_string_lossy().into_owned()
        };
        (0..passes as i32).map(run_pass).collect()
    }
}
