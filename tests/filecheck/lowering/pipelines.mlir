// RUN: stepwell-opt %s -p to-fused | filecheck %s --check-prefix=FUSED
// RUN: stepwell-opt %s -p 'to-fused{target="llvm -mtriple=aarch64-linux-gnu"}' | filecheck %s --check-prefix=ARM
// RUN: stepwell-opt %s -p 'to-fused{opt-level=0}' | filecheck %s --check-prefix=PLAIN
// RUN: stepwell-opt %s -p to-te | filecheck %s --check-prefix=TE
// RUN: stepwell-opt %s -p to-tir | filecheck %s --check-prefix=TIR
// RUN: stepwell-opt %s -p to-low-tir | filecheck %s --check-prefix=LOW
// Each level can be resumed from its text.
// RUN: stepwell-opt %s -p to-te | stepwell-opt -p to-tir | stepwell-opt -p to-low-tir | filecheck %s --check-prefix=LOW

// The batch norm's scale goes into the weights, and its shift and the relu into the conv's kernel.
// FUSED: func.func private @fused_pack_winograd_conv_add_relu(
// FUSED: relay.winograd_conv {{.*}} : !relay.tensor<1x2x32x32x8xf32>
// FUSED: func.func @main(
// FUSED-NOT: relay.weight
// FUSED: relay.call @fused_pack_winograd_conv_add_relu(
// FUSED-NOT: relay.weight
// FUSED: relay.prepare
// FUSED: relay.weight "w"
// FUSED: relay.define_param "w"

// ARM: stepwell.target = "llvm -mtriple=aarch64-linux-gnu"
// ARM: relay.winograd_conv {{.*}} : !relay.tensor<1x4x32x32x4xf32>

// PLAIN: func.func @main(
// PLAIN: relay.call @fused_conv(
// PLAIN: relay.call @fused_multiply(
// PLAIN: relay.call @fused_add(
// PLAIN: relay.call @fused_relu(

// TE: te.compute "winograd_sum"
// TE: te.schedule
// TE: func.func @main(
// TE: relay.call

// TIR: func.func private @fused_pack_winograd_conv_add_relu(
// TIR-SAME: !tir.buffer
// TIR: tir.for {{.*}} parallel {
// TIR: tir.for {{.*}} vectorize {
// TIR: func.func @main(
// TIR: tir.param
// TIR: func.call

// LOW: func.func private @fused_pack_winograd_conv_add_relu.task(
// LOW-NOT: {{vectorize|parallel}}
// LOW: tir.muladd {{.*}} : vector<8xf32>
// LOW-NOT: {{vectorize|parallel}}
// LOW: tir.launch @fused_pack_winograd_conv_add_relu.task(
// LOW: func.func @main(
// LOW-SAME: stepwell.params

builtin.module attributes {stepwell.target = "llvm -mtriple=x86_64-linux-gnu -mcpu=haswell"} {
  func.func @main(%x: !relay.tensor<1x16x32x32xf32>) -> !relay.tensor<1x16x32x32xf32> {
    %w = relay.weight "w" : !relay.tensor<16x16x3x3xf32>
    %s = relay.weight "s" : !relay.tensor<16xf32>
    %c = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 : !relay.tensor<1x16x32x32xf32>
    %n = relay.batch_norm %c, %s, %s, %s, %s epsilon 0.001 : !relay.tensor<1x16x32x32xf32>
    %y = relay.relu %n : !relay.tensor<1x16x32x32xf32>
    func.return %y : !relay.tensor<1x16x32x32xf32>
  }
}
