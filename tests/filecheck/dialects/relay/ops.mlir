// RUN: ROUNDTRIP

// CHECK-LABEL: func.func @unary(
// CHECK-NEXT: %copy = relay.copy %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %negative = relay.negative %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %abs = relay.abs %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %relu = relay.relu %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %exp = relay.exp %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %log = relay.log %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %sqrt = relay.sqrt %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %tanh = relay.tanh %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %sigmoid = relay.sigmoid %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %erf = relay.erf %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %floor = relay.floor %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %ceil = relay.ceil %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %round = relay.round %x : !relay.tensor<2x3xf32>
// CHECK-NEXT: %cast = relay.cast %x : !relay.tensor<2x3xui8>
func.func @unary(%x: !relay.tensor<2x3xf32>) {
  %copy = relay.copy %x : !relay.tensor<2x3xf32>
  %negative = relay.negative %x : !relay.tensor<2x3xf32>
  %abs = relay.abs %x : !relay.tensor<2x3xf32>
  %relu = relay.relu %x : !relay.tensor<2x3xf32>
  %exp = relay.exp %x : !relay.tensor<2x3xf32>
  %log = relay.log %x : !relay.tensor<2x3xf32>
  %sqrt = relay.sqrt %x : !relay.tensor<2x3xf32>
  %tanh = relay.tanh %x : !relay.tensor<2x3xf32>
  %sigmoid = relay.sigmoid %x : !relay.tensor<2x3xf32>
  %erf = relay.erf %x : !relay.tensor<2x3xf32>
  %floor = relay.floor %x : !relay.tensor<2x3xf32>
  %ceil = relay.ceil %x : !relay.tensor<2x3xf32>
  %round = relay.round %x : !relay.tensor<2x3xf32>
  %cast = relay.cast %x : !relay.tensor<2x3xui8>
  func.return
}

// CHECK-LABEL: func.func @binary_ops_broadcast(
// CHECK-NEXT: %add = relay.add %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %subtract = relay.subtract %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %multiply = relay.multiply %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %divide = relay.divide %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %power = relay.power %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %maximum = relay.maximum %x, %y : !relay.tensor<2x3xf64>
// CHECK-NEXT: %minimum = relay.minimum %x, %y : !relay.tensor<2x3xf64>
func.func @binary_ops_broadcast(%x: !relay.tensor<2x1xf64>, %y: !relay.tensor<3xf64>) {
  %add = relay.add %x, %y : !relay.tensor<2x3xf64>
  %subtract = relay.subtract %x, %y : !relay.tensor<2x3xf64>
  %multiply = relay.multiply %x, %y : !relay.tensor<2x3xf64>
  %divide = relay.divide %x, %y : !relay.tensor<2x3xf64>
  %power = relay.power %x, %y : !relay.tensor<2x3xf64>
  %maximum = relay.maximum %x, %y : !relay.tensor<2x3xf64>
  %minimum = relay.minimum %x, %y : !relay.tensor<2x3xf64>
  func.return
}

// CHECK-LABEL: func.func @logic(
// CHECK-NEXT: %eq = relay.equal %x, %y : !relay.tensor<2x3xi1>
// CHECK-NEXT: %lt = relay.less %x, %y : !relay.tensor<2x3xi1>
// CHECK-NEXT: %le = relay.less_equal %x, %y : !relay.tensor<2x3xi1>
// CHECK-NEXT: %not = relay.logical_not %eq : !relay.tensor<2x3xi1>
// CHECK-NEXT: %and = relay.logical_and %lt, %le : !relay.tensor<2x3xi1>
// CHECK-NEXT: %or = relay.logical_or %not, %and : !relay.tensor<2x3xi1>
// CHECK-NEXT: %where = relay.where %or, %x, %y : !relay.tensor<2x3xi32>
func.func @logic(%x: !relay.tensor<2x1xi32>, %y: !relay.tensor<3xi32>) {
  %eq = relay.equal %x, %y : !relay.tensor<2x3xi1>
  %lt = relay.less %x, %y : !relay.tensor<2x3xi1>
  %le = relay.less_equal %x, %y : !relay.tensor<2x3xi1>
  %not = relay.logical_not %eq : !relay.tensor<2x3xi1>
  %and = relay.logical_and %lt, %le : !relay.tensor<2x3xi1>
  %or = relay.logical_or %not, %and : !relay.tensor<2x3xi1>
  %where = relay.where %or, %x, %y : !relay.tensor<2x3xi32>
  func.return
}

// CHECK-LABEL: func.func @constants(
// CHECK-NEXT: %special = relay.constant [inf, -inf, nan, -0.0, 0.0] : !relay.tensor<5xf32>
// CHECK-NEXT: %extremes = relay.constant [1.0e-45, 3.4028235e+38] : !relay.tensor<2xf32>
// CHECK-NEXT: %double = relay.constant [0.1234567890123456] : !relay.tensor<f64>
// CHECK-NEXT: %signed = relay.constant [-9223372036854775808, 9223372036854775807] : !relay.tensor<2xi64>
// CHECK-NEXT: %unsigned = relay.constant [18446744073709551615] : !relay.tensor<1xui64>
// CHECK-NEXT: %flags = relay.constant [true, false] : !relay.tensor<1x2xi1>
// CHECK-NEXT: %empty = relay.constant [] : !relay.tensor<0x3xf32>
func.func @constants() {
  %special = relay.constant [inf, -inf, nan, -0.0, 0.0] : !relay.tensor<5xf32>
  %extremes = relay.constant [1.0e-45, 3.4028235e+38] : !relay.tensor<2xf32>
  %double = relay.constant [0.1234567890123456] : !relay.tensor<f64>
  %signed = relay.constant [-9223372036854775808, 9223372036854775807] : !relay.tensor<2xi64>
  %unsigned = relay.constant [18446744073709551615] : !relay.tensor<1xui64>
  %flags = relay.constant [true, false] : !relay.tensor<1x2xi1>
  %empty = relay.constant [] : !relay.tensor<0x3xf32>
  func.return
}

// CHECK-LABEL: func.func @movement(
// CHECK-NEXT: %reshape = relay.reshape %x : !relay.tensor<3x4xf32>
// CHECK-NEXT: %broadcast = relay.broadcast_to %x : !relay.tensor<5x2x6xf32>
// CHECK-NEXT: %transpose = relay.transpose %broadcast axes [1, 2, 0] : !relay.tensor<2x6x5xf32>
// CHECK-NEXT: %slice = relay.slice %x starts [0, 5] steps [1, -2] : !relay.tensor<2x3xf32>
// CHECK-NEXT: %concat = relay.concat %x, %slice axis 1 : !relay.tensor<2x9xf32>
// CHECK-NEXT: %pad = relay.pad %x, %fill before [0, 1] after [1, 2] mode "reflect" : !relay.tensor<3x9xf32>
// CHECK-NEXT: %take = relay.take %x, %at axis 1 : !relay.tensor<2x4x5xf32>
// CHECK-NEXT: %pack = relay.pack %x axes [1] blocks [4] : !relay.tensor<2x2x4xf32>
// CHECK-NEXT: %unpack = relay.unpack %pack axes [1] : !relay.tensor<2x6xf32>
func.func @movement(%x: !relay.tensor<2x6xf32>, %fill: !relay.tensor<f32>, %at: !relay.tensor<4x5xi64>) {
  %reshape = relay.reshape %x : !relay.tensor<3x4xf32>
  %broadcast = relay.broadcast_to %x : !relay.tensor<5x2x6xf32>
  %transpose = relay.transpose %broadcast axes [1, 2, 0] : !relay.tensor<2x6x5xf32>
  %slice = relay.slice %x starts [0, 5] steps [1, -2] : !relay.tensor<2x3xf32>
  %concat = relay.concat %x, %slice axis 1 : !relay.tensor<2x9xf32>
  %pad = relay.pad %x, %fill before [0, 1] after [1, 2] mode "reflect" : !relay.tensor<3x9xf32>
  %take = relay.take %x, %at axis 1 : !relay.tensor<2x4x5xf32>
  %pack = relay.pack %x axes [1] blocks [4] : !relay.tensor<2x2x4xf32>
  %unpack = relay.unpack %pack axes [1] : !relay.tensor<2x6xf32>
  func.return
}

// CHECK-LABEL: func.func @reductions(
// CHECK-NEXT: %matmul = relay.matmul %x, %w : !relay.tensor<5x2x4xf32>
// CHECK-NEXT: %blocks = relay.packed_matmul %x, %packed : !relay.tensor<5x2x2x8xf32>
// CHECK-NEXT: %sum = relay.reduce %x kind "sum" axes [0, 2] : !relay.tensor<1x2x1xf32>
// CHECK-NEXT: %arg = relay.arg_reduce %x kind "min" axis 2 : !relay.tensor<5x2x1xi64>
// CHECK-NEXT: %softmax = relay.softmax %x axis 2 : !relay.tensor<5x2x3xf32>
// CHECK-NEXT: %log = relay.softmax %x axis 1 log : !relay.tensor<5x2x3xf32>
// CHECK-NEXT: %lrn = relay.lrn %x size 3 alpha 0.0001 beta 0.75 bias 1.0 : !relay.tensor<5x2x3xf32>
// CHECK-NEXT: %norm = relay.batch_norm %x, %s, %s, %s, %s epsilon 1.0e-05 : !relay.tensor<5x2x3xf32>
func.func @reductions(%x: !relay.tensor<5x2x3xf32>, %w: !relay.tensor<3x4xf32>, %packed: !relay.tensor<2x3x8xf32>, %s: !relay.tensor<2xf32>) {
  %matmul = relay.matmul %x, %w : !relay.tensor<5x2x4xf32>
  %blocks = relay.packed_matmul %x, %packed : !relay.tensor<5x2x2x8xf32>
  %sum = relay.reduce %x kind "sum" axes [0, 2] : !relay.tensor<1x2x1xf32>
  %arg = relay.arg_reduce %x kind "min" axis 2 : !relay.tensor<5x2x1xi64>
  %softmax = relay.softmax %x axis 2 : !relay.tensor<5x2x3xf32>
  %log = relay.softmax %x axis 1 log : !relay.tensor<5x2x3xf32>
  %lrn = relay.lrn %x size 3 alpha 0.0001 beta 0.75 bias 1.0 : !relay.tensor<5x2x3xf32>
  %norm = relay.batch_norm %x, %s, %s, %s, %s epsilon 1.0e-05 : !relay.tensor<5x2x3xf32>
  func.return
}

// CHECK-LABEL: func.func @windows(
// CHECK-NEXT: %conv = relay.conv %x, %w strides [2, 1] dilations [1, 2] pads [1, 0, 1, 0] groups 2 : !relay.tensor<1x4x5x5xf32>
// CHECK-NEXT: %up = relay.conv_transpose %x, %w strides [2, 2] dilations [1, 1] pads [1, 0, 0, -1] groups 1 : !relay.tensor<1x2x18x20xf32>
// CHECK-NEXT: %max = relay.max_pool %x kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0, 0, 0] ceil_mode : !relay.tensor<1x4x5x5xf32>
// CHECK-NEXT: %avg = relay.avg_pool %x kernel [3, 3] strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] count_pads : !relay.tensor<1x4x9x9xf32>
func.func @windows(%x: !relay.tensor<1x4x9x9xf32>, %w: !relay.tensor<4x2x3x3xf32>) {
  %conv = relay.conv %x, %w strides [2, 1] dilations [1, 2] pads [1, 0, 1, 0] groups 2 : !relay.tensor<1x4x5x5xf32>
  %up = relay.conv_transpose %x, %w strides [2, 2] dilations [1, 1] pads [1, 0, 0, -1] groups 1 : !relay.tensor<1x2x18x20xf32>
  %max = relay.max_pool %x kernel [2, 2] strides [2, 2] dilations [1, 1] pads [0, 0, 0, 0] ceil_mode : !relay.tensor<1x4x5x5xf32>
  %avg = relay.avg_pool %x kernel [3, 3] strides [1, 1] dilations [1, 1] pads [1, 1, 1, 1] count_pads : !relay.tensor<1x4x9x9xf32>
  func.return
}

// CHECK-LABEL: func.func @packed_windows(
// CHECK-NEXT: %conv = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x3x7x7x8xf32>
// CHECK-NEXT: %depthwise = relay.depthwise_conv %x, %filters strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x2x7x7x8xf32>
func.func @packed_windows(%x: !relay.tensor<1x2x9x9x8xf32>, %w: !relay.tensor<3x3x3x16x8xf32>, %filters: !relay.tensor<2x3x3x8xf32>) {
  %conv = relay.packed_conv %x, %w strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] groups 1 : !relay.tensor<1x3x7x7x8xf32>
  %depthwise = relay.depthwise_conv %x, %filters strides [1, 1] dilations [1, 1] pads [0, 0, 0, 0] : !relay.tensor<1x2x7x7x8xf32>
  func.return
}

// CHECK-LABEL: func.func @symbolic(
// CHECK-NEXT: %flat = relay.reshape %x : !relay.tensor<(N * 3)xf32>
// CHECK-NEXT: %both = relay.concat %x, %y axis 0 : !relay.tensor<({{M \+ N|N \+ M}})x3xf32>
func.func @symbolic(%x: !relay.tensor<(N)x3xf32>, %y: !relay.tensor<(M)x3xf32>) {
  %flat = relay.reshape %x : !relay.tensor<(N * 3)xf32>
  %both = relay.concat %x, %y axis 0 : !relay.tensor<(N + M)x3xf32>
  func.return
}

// CHECK-LABEL: func.func private @twice(
// CHECK-SAME: !relay.tensor<(N)x3xf32>) -> !relay.tensor<(N * 2)x3xf32>
func.func private @twice(%x: !relay.tensor<(N)x3xf32>) -> !relay.tensor<(N * 2)x3xf32> {
  %y = relay.concat %x, %x axis 0 : !relay.tensor<(N * 2)x3xf32>
  func.return %y : !relay.tensor<(N * 2)x3xf32>
}

// CHECK-LABEL: func.func @call_substitutes_symbols(
// CHECK-NEXT: %fixed = relay.call @twice(%x) : !relay.tensor<10x3xf32>
// CHECK-NEXT: %varying = relay.call @twice(%y) : !relay.tensor<(K * 2 + 2)x3xf32>
// CHECK-NEXT: %planned = relay.call @twice(%x) at [64] : !relay.tensor<10x3xf32>
func.func @call_substitutes_symbols(%x: !relay.tensor<5x3xf32>, %y: !relay.tensor<(K + 1)x3xf32>) {
  %fixed = relay.call @twice(%x) : !relay.tensor<10x3xf32>
  %varying = relay.call @twice(%y) : !relay.tensor<(K * 2 + 2)x3xf32>
  %planned = relay.call @twice(%x) at [64] : !relay.tensor<10x3xf32>
  func.return
}

// CHECK-LABEL: func.func @parameters(
// CHECK-NEXT: %p = relay.param "fc.t" : !relay.tensor<3x2xf32>
func.func @parameters() {
  %p = relay.param "fc.t" : !relay.tensor<3x2xf32>
  func.return
}

// CHECK-LABEL: relay.prepare {
// CHECK-NEXT: %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
// CHECK-NEXT: %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
// CHECK-NEXT: relay.define_param "fc.t" = %t
// CHECK-NEXT: }
relay.prepare {
  %w = relay.weight "fc.w" : !relay.tensor<2x3xf32>
  %t = relay.transpose %w axes [1, 0] : !relay.tensor<3x2xf32>
  relay.define_param "fc.t" = %t
}

// CHECK-LABEL: func.func @quantized(
// CHECK-NEXT: %marked = relay.calibrated %x scale 0.5 layer : !relay.tensor<1x2x4xf32>
// CHECK-NEXT: %q = relay.quantize %marked scale 0.03125 : !relay.tensor<1x2x4xi8>
// CHECK-NEXT: %conv = relay.conv %q, %q strides [1] dilations [1] pads [0, 0] groups 1 widen : !relay.tensor<1x1x1xi32>
// CHECK-NEXT: %product = relay.matmul %q, %w widen : !relay.tensor<1x2x3xi32>
// CHECK-NEXT: %narrow = relay.requantize %product, %b, %conv low -128 high 96 : !relay.tensor<1x2x3xi8>
// CHECK-NEXT: %y = relay.dequantize %narrow scale 1.0e-05 : !relay.tensor<1x2x3xf32>
func.func @quantized(%x: !relay.tensor<1x2x4xf32>, %w: !relay.tensor<4x3xi8>, %b: !relay.tensor<3xi32>) {
  %marked = relay.calibrated %x scale 0.5 layer : !relay.tensor<1x2x4xf32>
  %q = relay.quantize %marked scale 0.03125 : !relay.tensor<1x2x4xi8>
  %conv = relay.conv %q, %q strides [1] dilations [1] pads [0, 0] groups 1 widen : !relay.tensor<1x1x1xi32>
  %product = relay.matmul %q, %w widen : !relay.tensor<1x2x3xi32>
  %narrow = relay.requantize %product, %b, %conv low -128 high 96 : !relay.tensor<1x2x3xi8>
  %y = relay.dequantize %narrow scale 1.0e-05 : !relay.tensor<1x2x3xf32>
  func.return
}
