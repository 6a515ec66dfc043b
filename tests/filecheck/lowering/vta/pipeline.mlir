// RUN: stepwell-opt %s -p 'stepwell-set-target{target="vta"},relay-partition-vta' | filecheck %s --check-prefix=RELAY
// RUN: stepwell-opt %s -p 'to-te{target="vta"}' | filecheck %s --check-prefix=TE
// RUN: stepwell-opt %s -p to-vta | stepwell-opt | filecheck %s --check-prefix=VTA
// RUN: not stepwell-opt %s -p 'to-vta{target="llvm"}' 2>&1 | filecheck %s --check-prefix=CPU
// RUN: not stepwell-opt %s -p 'to-vta{target="vta -log-acc-width=4 -log-acc-buff-size=16"}' 2>&1 | filecheck %s --check-prefix=WIDTH

// RELAY:      stepwell.layers = {{\[\[}}"conv", "conv", "vta", "an int8 layer"], ["pool", "max_pool", "cpu",
// RELAY:      func.func private @vta_tile_conv_requantize
// RELAY-SAME:   !relay.tensor<1x1x2x9x9x1x16xi8>, %in1: !relay.tensor<1x2x3x3x3x16x16xi8>
// RELAY-SAME:   stepwell.device = "vta"
// RELAY:      relay.pack %x axes [0, 1] blocks [1, 16]
// RELAY:      relay.call @vta_tile_conv_requantize
// RELAY:      relay.unpack {{.*}} : !relay.tensor<1x40x9x9xi8>

// TE: te.set_scope %acc scope "local.acc_buffer"
// TE: te.set_scope %inp scope "local.inp_buffer"
// TE: te.pragma %{{.*}} kind "dma_copy"
// TE: te.double_buffer %inp

// VTA: vta.load %inp[{{.*}} pads
// VTA: vta.gemm
// VTA: vta.alu_imm add 128
// VTA: vta.alu_imm shr 8
// VTA: vta.store
// VTA: vta.sync

// CPU: the vta level needs the target vta, not 'llvm'
// WIDTH: models compile for 8-bit inputs and weights with 32-bit accumulators, and this VTA has 8, 8 and 16 bits
func.func @main(%x: !relay.tensor<1x20x9x9xi8>) -> !relay.tensor<1x40x4x4xi8> {
  %w = relay.weight "w" : !relay.tensor<40x20x3x3xi8>
  %half = relay.constant [128] : !relay.tensor<i32>
  %shift = relay.constant [8] : !relay.tensor<i32>
  %sum = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] groups 1 widen : !relay.tensor<1x40x9x9xi32> loc("conv")
  %y = relay.requantize %sum, %half, %shift low 0 high 127 : !relay.tensor<1x40x9x9xi8> loc("conv")
  %z = relay.max_pool %y kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x40x4x4xi8> loc("pool")
  func.return %z : !relay.tensor<1x40x4x4xi8>
}
