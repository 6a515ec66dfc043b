// RUN: DIAGNOSE | filecheck %s

// CHECK: relay.copy: its operands give !relay.tensor<2xf32>, not !relay.tensor<3xf32>
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.copy %x : !relay.tensor<3xf32>
  func.return
}

// -----

// CHECK: relay.negative: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %r = relay.negative %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.abs: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %r = relay.abs %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.relu: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %r = relay.relu %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.exp: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.exp %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.log: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.log %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.sqrt: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.sqrt %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.tanh: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.tanh %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.sigmoid: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.sigmoid %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.erf: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.erf %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.floor: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.floor %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.ceil: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.ceil %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.round: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.round %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.logical_not: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.logical_not %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.add: shapes [2] and [3] do not broadcast together
func.func @f(%x: !relay.tensor<2xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.add %x, %y : !relay.tensor<3xf32>
  func.return
}

// -----

// CHECK: relay.maximum: shapes [2] and [3] do not broadcast together
func.func @f(%x: !relay.tensor<2xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.maximum %x, %y : !relay.tensor<3xf32>
  func.return
}

// -----

// CHECK: relay.minimum: shapes [N] and [M] do not broadcast together
func.func @f(%x: !relay.tensor<(N)xf32>, %y: !relay.tensor<(M)xf32>) {
  %r = relay.minimum %x, %y : !relay.tensor<(N)xf32>
  func.return
}

// -----

// CHECK: relay.subtract: operands must have one element type, not int8 and uint8
func.func @f(%x: !relay.tensor<2xi8>, %y: !relay.tensor<2xui8>) {
  %r = relay.subtract %x, %y : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.multiply: operands must have one element type, not int8 and uint8
func.func @f(%x: !relay.tensor<2xi8>, %y: !relay.tensor<2xui8>) {
  %r = relay.multiply %x, %y : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.divide: operands must have one element type, not int8 and uint8
func.func @f(%x: !relay.tensor<2xi8>, %y: !relay.tensor<2xui8>) {
  %r = relay.divide %x, %y : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.power: does not take bool elements
func.func @f(%x: !relay.tensor<2xi1>) {
  %r = relay.power %x, %x : !relay.tensor<2xi1>
  func.return
}

// -----

// CHECK: relay.logical_and: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.logical_and %x, %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.logical_or: does not take int32 elements
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.logical_or %x, %x : !relay.tensor<2xi32>
  func.return
}

// -----

// CHECK: relay.equal: its operands give !relay.tensor<2xi1>, not !relay.tensor<2xf32>
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.equal %x, %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.less: its operands give !relay.tensor<2xi1>, not !relay.tensor<2xf32>
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.less %x, %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.less_equal: its operands give !relay.tensor<2xi1>, not !relay.tensor<2xf32>
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.less_equal %x, %x : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.where: does not take float32 elements
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.where %x, %x, %x : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.cast: its operands give !relay.tensor<2x3xi32>, not !relay.tensor<6xi32>
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.cast %x : !relay.tensor<6xi32>
  func.return
}

// -----

// CHECK: relay.reshape: cannot reshape [2, 3] (6 elements) to [7] (7 elements)
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.reshape %x : !relay.tensor<7xf32>
  func.return
}

// -----

// CHECK: relay.broadcast_to: its operands give !relay.tensor<2x3xf32>, not !relay.tensor<1x3xf32>
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.broadcast_to %x : !relay.tensor<1x3xf32>
  func.return
}

// -----

// CHECK: relay.transpose: axes [0, 0] must name each axis of [2, 3] once
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.transpose %x axes [0, 0] : !relay.tensor<2x2xf32>
  func.return
}

// -----

// CHECK: relay.slice: reads outside the 3 elements of axis 1
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.slice %x starts [0, 1] steps [1, 2] : !relay.tensor<2x2xf32>
  func.return
}

// -----

// CHECK: relay.slice: starts, steps and the result must each have the input's 2 axes
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.slice %x starts [0] steps [1] : !relay.tensor<2x2xf32>
  func.return
}

// -----

// CHECK: relay.concat: shapes [2, 3] and [2, 4] may differ only along axis 0
func.func @f(%x: !relay.tensor<2x3xf32>, %y: !relay.tensor<2x4xf32>) {
  %r = relay.concat %x, %y axis 0 : !relay.tensor<4x3xf32>
  func.return
}

// -----

// CHECK: relay.concat: needs at least one operand
func.func @f() {
  %r = relay.concat axis 0 : !relay.tensor<0xf32>
  func.return
}

// -----

// CHECK: relay.pad: mode must be one of constant, edge, reflect, wrap, not "mirror"
func.func @f(%x: !relay.tensor<2x3xf32>, %v: !relay.tensor<f32>) {
  %r = relay.pad %x, %v before [0, 0] after [0, 1] mode "mirror" : !relay.tensor<2x4xf32>
  func.return
}

// -----

// CHECK: relay.pad: before and after must each hold 2 amounts, none negative
func.func @f(%x: !relay.tensor<2x3xf32>, %v: !relay.tensor<f32>) {
  %r = relay.pad %x, %v before [0, 0] after [0, -1] mode "edge" : !relay.tensor<2x2xf32>
  func.return
}

// -----

// CHECK: relay.pad: the value must be a scalar, not [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.pad %x, %x before [0, 0] after [0, 1] mode "constant" : !relay.tensor<2x4xf32>
  func.return
}

// -----

// CHECK: relay.take: does not take float32 elements
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.take %x, %x axis 0 : !relay.tensor<2x3x3xf32>
  func.return
}

// -----

// CHECK: relay.take: cannot take from an empty axis
func.func @f(%x: !relay.tensor<0xf32>, %at: !relay.tensor<1xi64>) {
  %r = relay.take %x, %at axis 0 : !relay.tensor<1xf32>
  func.return
}

// -----

// CHECK: relay.pack: needs one positive block size for each of the axes [1]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.pack %x axes [1] blocks [0] : !relay.tensor<2x3x0xf32>
  func.return
}

// -----

// CHECK: relay.unpack: [2, 3] is not [7] packed along axes [0]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.unpack %x axes [0] : !relay.tensor<7xf32>
  func.return
}

// -----

// CHECK: relay.matmul: cannot multiply [2, 3] by [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.matmul %x, %x : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.packed_matmul: cannot multiply [2, 3] by [3, 8]
func.func @f(%x: !relay.tensor<2x3xf32>, %w: !relay.tensor<3x8xf32>) {
  %r = relay.packed_matmul %x, %w : !relay.tensor<2x1x8xf32>
  func.return
}

// -----

// CHECK: relay.reduce: kind must be one of sum, prod, max, min, not "mean"
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.reduce %x kind "mean" axes [1] : !relay.tensor<2x1xf32>
  func.return
}

// -----

// CHECK: relay.reduce: [1, 1] must name distinct axes of [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.reduce %x kind "sum" axes [1, 1] : !relay.tensor<2x1xf32>
  func.return
}

// -----

// CHECK: relay.arg_reduce: axis 0 is empty
func.func @f(%x: !relay.tensor<0xf32>) {
  %r = relay.arg_reduce %x kind "max" axis 0 : !relay.tensor<1xi64>
  func.return
}

// -----

// CHECK: relay.softmax: [2] must name distinct axes of [2, 3]
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.softmax %x axis 2 : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.lrn: size must be positive, not 0
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.lrn %x size 0 alpha 1.0 beta 1.0 bias 1.0 : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.batch_norm: the input has 3 channels, but a statistic has shape [2]
func.func @f(%x: !relay.tensor<2x3xf32>, %s: !relay.tensor<2xf32>) {
  %r = relay.batch_norm %x, %s, %s, %s, %s epsilon 0.001 : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.conv: the input has 4 channels, but weight [8, 3, 3, 3] in 1 group(s) takes 3
func.func @f(%x: !relay.tensor<1x4x5x5xf32>, %w: !relay.tensor<8x3x3x3xf32>) {
  %r = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x8x3x3xf32>
  func.return
}

// -----

// CHECK: relay.conv: 2 groups do not divide the weight's first dimension, 3
func.func @f(%x: !relay.tensor<1x4x5x5xf32>, %w: !relay.tensor<3x2x3x3xf32>) {
  %r = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 2 : !relay.tensor<1x3x3x3xf32>
  func.return
}

// -----

// CHECK: relay.conv: with 2 spatial axes, an operand of shape [8, 4, 3] should have 4 axes
func.func @f(%x: !relay.tensor<1x4x5x5xf32>, %w: !relay.tensor<8x4x3xf32>) {
  %r = relay.conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x8x3x3xf32>
  func.return
}

// -----

// CHECK: relay.conv_transpose: the input has 4 channels, but weight [8, 4, 3, 3] takes 8
func.func @f(%x: !relay.tensor<1x4x5x5xf32>, %w: !relay.tensor<8x4x3x3xf32>) {
  %r = relay.conv_transpose %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x4x7x7xf32>
  func.return
}

// -----

// CHECK: relay.packed_conv: input [1, 1, 5, 5, 8] does not hold the weight's 16 channels
func.func @f(%x: !relay.tensor<1x1x5x5x8xf32>, %w: !relay.tensor<1x3x3x16x8xf32>) {
  %r = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x1x3x3x8xf32>
  func.return
}

// -----

// CHECK: relay.depthwise_conv: input [1, 1, 5, 5, 8] and weight [2, 3, 3, 4] must have the same blocks of channels
func.func @f(%x: !relay.tensor<1x1x5x5x8xf32>, %w: !relay.tensor<2x3x3x4xf32>) {
  %r = relay.depthwise_conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x1x3x3x8xf32>
  func.return
}

// -----

// CHECK: relay.max_pool: a window of 7 does not fit in 5 elements padded by 0 and 0
func.func @f(%x: !relay.tensor<1x4x5x5xf32>) {
  %r = relay.max_pool %x kernel [7, 7] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x4x1x1xf32>
  func.return
}

// -----

// CHECK: relay.max_pool: kernel sizes, strides and dilations must be positive
func.func @f(%x: !relay.tensor<1x4x5x5xf32>) {
  %r = relay.max_pool %x kernel [0, 1] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x4x5x5xf32>
  func.return
}

// -----

// CHECK: relay.max_pool: pads cannot be negative
func.func @f(%x: !relay.tensor<1x4x5x5xf32>) {
  %r = relay.max_pool %x kernel [1] strides [1] dilations [1] pads [0, -1] : !relay.tensor<1x4x4x5xf32>
  func.return
}

// -----

// CHECK: relay.avg_pool: does not take int32 elements
func.func @f(%x: !relay.tensor<1x4x5x5xi32>) {
  %r = relay.avg_pool %x kernel [1, 1] strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x4x5x5xi32>
  func.return
}

// -----

// CHECK: relay.constant: lists 2 elements, but !relay.tensor<3xf32> has 3
func.func @f() {
  %r = relay.constant [1.0, 2.0] : !relay.tensor<3xf32>
  func.return
}

// -----

// CHECK: these elements do not fit uint8
// CHECK-NEXT: %r = relay.constant [256]
func.func @f() {
  %r = relay.constant [256] : !relay.tensor<ui8>
  func.return
}

// -----

// CHECK: these elements do not fit int32
// CHECK-NEXT: %r = relay.constant [1.5]
func.func @f() {
  %r = relay.constant [1.5] : !relay.tensor<i32>
  func.return
}

// -----

// CHECK: relay.weight: must have a fixed shape, not !relay.tensor<(N)xf32>
func.func @f() {
  %r = relay.weight "w" : !relay.tensor<(N)xf32>
  func.return
}

// -----

// CHECK: relay.param: relay.prepare does not define "w"
func.func @f() {
  %r = relay.param "w" : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.param: "fc.t" is defined as !relay.tensor<3x2xf32>
func.func @f() {
  %r = relay.param "fc.t" : !relay.tensor<6xf32>
  func.return
}
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}

// -----

// CHECK: relay.prepare: cannot hold relay.param
relay.prepare {
  %p = relay.param "p" : !relay.tensor<2xf32>
}

// -----

// CHECK: relay.prepare: defines a parameter twice
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
  relay.define_param "fc.t" = %w
}

// -----

// CHECK: relay.prepare: a module can have only one
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}

// -----

// CHECK: relay.define_param: {{.*}}expects parent op 'relay.prepare'
func.func @f(%x: !relay.tensor<2x3xf32>) {
  relay.define_param "p" = %x
  func.return
}

// -----

// CHECK: relay.call: there is no function @missing
func.func @f(%x: !relay.tensor<2x3xf32>) {
  %r = relay.call @missing(%x) : !relay.tensor<2x3xf32>
  func.return
}

// -----

// CHECK: relay.call: @sum takes (!relay.tensor<2xf32>, !relay.tensor<2xf32>), not (!relay.tensor<2xf32>, !relay.tensor<3xf32>)
func.func @f(%x: !relay.tensor<2xf32>, %y: !relay.tensor<3xf32>) {
  %r = relay.call @sum(%x, %y) : !relay.tensor<2xf32>
  func.return
}
func.func private @sum(%a: !relay.tensor<(N)xf32>, %b: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %c = relay.add %a, %b : !relay.tensor<(N)xf32>
  func.return %c : !relay.tensor<(N)xf32>
}

// -----

// CHECK: relay.call: @sum returns (!relay.tensor<2xf32>), not (!relay.tensor<(N)xf32>)
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.call @sum(%x, %x) : !relay.tensor<(N)xf32>
  func.return
}
func.func private @sum(%a: !relay.tensor<(N)xf32>, %b: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %c = relay.add %a, %b : !relay.tensor<(N)xf32>
  func.return %c : !relay.tensor<(N)xf32>
}

// -----

// CHECK: relay.call: needs one offset for each result
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.call @sum(%x, %x) at [0, 64] : !relay.tensor<2xf32>
  func.return
}
func.func private @sum(%a: !relay.tensor<(N)xf32>, %b: !relay.tensor<(N)xf32>) -> !relay.tensor<(N)xf32> {
  %c = relay.add %a, %b : !relay.tensor<(N)xf32>
  func.return %c : !relay.tensor<(N)xf32>
}

// -----

// CHECK: element type bf16 is not supported
func.func @f(%x: !relay.tensor<2xbf16>) {
  func.return
}

// -----

// CHECK: shape [-1] has a negative dimension
func.func @f(%x: !relay.tensor<(1 - 2)xf32>) {
  func.return
}

// -----

// CHECK: these elements do not fit float32
%huge = relay.constant [1.0e300] : !relay.tensor<f32>

// -----

// CHECK: 'axis' is given twice
func.func @repeated_setting(%x: !relay.tensor<4xf32>) {
  %y = relay.softmax %x axis 5 axis 0 : !relay.tensor<4xf32>
  func.return
}

// -----

// CHECK: 'lane' is reserved for vectors
func.func private @reserved_symbol(!relay.tensor<(lane)xf32>)

// -----

// CHECK: relay.quantize: scale must be from 2^-100 to 2^100, not 0.0
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.quantize %x scale 0.0 : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.quantize: takes float32 elements, not float64
func.func @f(%x: !relay.tensor<2xf64>) {
  %r = relay.quantize %x scale 1.0 : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.dequantize: takes int8 or int32 elements, not uint8
func.func @f(%x: !relay.tensor<2xui8>) {
  %r = relay.dequantize %x scale 1.0 : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.calibrated: scale must be from 2^-100 to 2^100, not -1.0
func.func @f(%x: !relay.tensor<2xf32>) {
  %r = relay.calibrated %x scale -1.0 : !relay.tensor<2xf32>
  func.return
}

// -----

// CHECK: relay.requantize: takes int32 elements, not int8
func.func @f(%x: !relay.tensor<2xi8>) {
  %r = relay.requantize %x, %x, %x low 0 high 1 : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.requantize: needs -128 <= low <= high <= 127, but low is 0 and high is 255
func.func @f(%x: !relay.tensor<2xi32>) {
  %r = relay.requantize %x, %x, %x low 0 high 255 : !relay.tensor<2xi8>
  func.return
}

// -----

// CHECK: relay.matmul: widen takes 8-bit integers, not float32
func.func @f(%x: !relay.tensor<2x2xf32>) {
  %r = relay.matmul %x, %x widen : !relay.tensor<2x2xi32>
  func.return
}

// -----

// CHECK: relay.conv: its operands give !relay.tensor<1x1x1xi32>, not !relay.tensor<1x1x1xi8>
func.func @f(%x: !relay.tensor<1x1x1xi8>) {
  %r = relay.conv %x, %x strides [1] dilations [1] pads [0, 0] groups 1 widen : !relay.tensor<1x1x1xi8>
  func.return
}
