// RUN: stepwell-opt %s -p relay-sink-dequantize | filecheck %s

// CHECK-LABEL: @stays_int8
// CHECK-NOT:  quantize
// CHECK:      relay.max_pool %q {{.*}}xi8>
// CHECK-NOT:  quantize
// CHECK:      func.return
func.func @stays_int8(%q: !relay.tensor<1x2x4xi8>) -> !relay.tensor<8xi8> {
  %zero = relay.constant [0.0] : !relay.tensor<f32>
  %x = relay.dequantize %q scale 0.5 : !relay.tensor<1x2x4xf32>
  %pool = relay.max_pool %x kernel [2] strides [2] dilations [1] pads [0, 0] : !relay.tensor<1x2x2xf32>
  %relu = relay.relu %pool : !relay.tensor<1x2x2xf32>
  %pad = relay.pad %relu, %zero before [0, 0, 1] after [0, 0, 1] mode "constant" : !relay.tensor<1x2x4xf32>
  %flat = relay.reshape %pad : !relay.tensor<8xf32>
  %y = relay.quantize %flat scale 0.5 : !relay.tensor<8xi8>
  func.return %y : !relay.tensor<8xi8>
}

// Neither 0.3 nor the -inf of a window wholly in the padding is a multiple of the scale.
// CHECK-LABEL: @stays_float
// CHECK:      relay.pad {{.*}}xf32>
// CHECK:      relay.max_pool {{.*}}xf32>
func.func @stays_float(%q: !relay.tensor<1x1x4xi8>) -> (!relay.tensor<1x1x5xf32>, !relay.tensor<1x1x3xf32>) {
  %fill = relay.constant [0.3] : !relay.tensor<f32>
  %x = relay.dequantize %q scale 0.5 : !relay.tensor<1x1x4xf32>
  %pad = relay.pad %x, %fill before [0, 0, 1] after [0, 0, 0] mode "constant" : !relay.tensor<1x1x5xf32>
  %pool = relay.max_pool %x kernel [2] strides [2] dilations [1] pads [2, 0] : !relay.tensor<1x1x3xf32>
  func.return %pad, %pool : !relay.tensor<1x1x5xf32>, !relay.tensor<1x1x3xf32>
}

// CHECK-LABEL: @concat_rescales_only_what_differs
// CHECK-NEXT: %y = relay.dequantize %b scale 0.25
// CHECK-NEXT: %[[B:.*]] = relay.quantize %y scale 0.5
// CHECK-NEXT: %[[JOINED:.*]] = relay.concat %a, %[[B]] axis 0 : !relay.tensor<4xi8>
// CHECK-NEXT: func.return %[[JOINED]], %[[JOINED]]
func.func @concat_rescales_only_what_differs(%a: !relay.tensor<2xi8>, %b: !relay.tensor<2xi8>) -> (!relay.tensor<4xi8>, !relay.tensor<4xi8>) {
  %x = relay.dequantize %a scale 0.5 : !relay.tensor<2xf32>
  %y = relay.dequantize %b scale 0.25 : !relay.tensor<2xf32>
  %joined = relay.concat %x, %y axis 0 : !relay.tensor<4xf32>
  %first = relay.quantize %joined scale 0.5 : !relay.tensor<4xi8>
  %second = relay.quantize %joined scale 0.5 : !relay.tensor<4xi8>
  func.return %first, %second : !relay.tensor<4xi8>, !relay.tensor<4xi8>
}

// CHECK-LABEL: @sums_come_before_scaling
// CHECK-NEXT: %[[WIDE:.*]] = relay.cast %q : !relay.tensor<1x1x4xi32>
// CHECK-NEXT: %[[SUM:.*]] = relay.reduce %[[WIDE]] kind "sum"
// CHECK-NEXT: relay.dequantize %[[SUM]] scale 0.5
// CHECK-NEXT: %[[WHOLE:.*]] = relay.cast %q : !relay.tensor<1x1x4xf32>
// CHECK-NEXT: %[[MEAN:.*]] = relay.avg_pool %[[WHOLE]]
// CHECK-NEXT: %[[SCALE:.*]] = relay.constant [0.5]
// CHECK-NEXT: relay.multiply %[[MEAN]], %[[SCALE]]
func.func @sums_come_before_scaling(%q: !relay.tensor<1x1x4xi8>) -> (!relay.tensor<1x1x1xf32>, !relay.tensor<1x1x2xf32>) {
  %x = relay.dequantize %q scale 0.5 : !relay.tensor<1x1x4xf32>
  %sum = relay.reduce %x kind "sum" axes [2] : !relay.tensor<1x1x1xf32>
  %mean = relay.avg_pool %x kernel [3] strides [1] dilations [1] pads [0, 0] : !relay.tensor<1x1x2xf32>
  func.return %sum, %mean : !relay.tensor<1x1x1xf32>, !relay.tensor<1x1x2xf32>
}
