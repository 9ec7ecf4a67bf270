//! `explain` on names.

use crate::{
    folder_with, refuse,
    selection::{FIXED, refusal, run},
    succeed,
};

#[test]
fn explain_decodes_a_name_and_gives_the_verdict() {
    let text = run(&format!("explain {FIXED} --kernels fixed*align4"));
    for part in ["selected", "`fixed*align4` of --kernels matches it", "256x128x32", "conv2d", "nhwc"] {
        assert!(text.contains(part), "{part}: {text}");
    }
    assert!(run(&format!("explain {FIXED} --kernels gemm")).contains("no item of --kernels matches it"));
    assert!(run(&format!("explain {FIXED}")).contains("it is in the default set"));
    assert!(run(&format!("explain {}", FIXED.replace("align4", "align8"))).contains("not in the default set"));
    assert!(refusal(&format!("explain {}", FIXED.replace("fixed", "fixd"))).contains(FIXED));
}

#[test]
fn explain_finds_a_fitted_kernel_in_the_output_folder() {
    let folder = folder_with(&[("rows.csv", b"h,w,c,k,r,s\n99,99,5,24,5,3\n")]);
    let names = succeed(folder.path(), &["list", "--problems", "rows.csv"]);
    let name = names.lines().find(|name| name.contains("fixed_channels")).unwrap();
    assert!(refuse(folder.path(), &["explain", name]).contains("give that flag too"));
    succeed(folder.path(), &["--problems", "rows.csv"]);
    assert!(succeed(folder.path(), &["explain", name]).contains("filter_size 1x5x3"));
}

#[test]
fn explain_reaches_other_architectures_and_levels() {
    for (pattern, cause) in [
        ("sm100_tensorop_gemm_s8*4x4x1", "architecture 100a"),
        ("sm103", "architecture 103"),
        ("sm90*gemm_f16*128x72x64", "--instantiation-level"),
    ] {
        let text = run(&format!("explain {pattern} --kernels all"));
        assert!(text.contains(cause) && text.contains("tile"), "{pattern}: {text}");
    }
}
