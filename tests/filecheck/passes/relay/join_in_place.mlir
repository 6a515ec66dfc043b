// RUN: stepwell-opt %s -p relay-join-in-place | filecheck %s
// RUN: stepwell-opt %s -p to-tir | filecheck %s --check-prefix=TIR

// CHECK-LABEL: @nested
// CHECK:      %ab = relay.join %a, %b axis 1
// CHECK:      %abc = relay.join %ab, %c axis 1
// CHECK-NEXT: relay.concat %a, %c
// TIR-LABEL: func.func @nested
// TIR:      %[[ALL:.*]] = tir.view %arena : !tir.buffer<1x48xf32>
// TIR-NEXT: %a = tir.view %[[ALL]] : !tir.buffer<1x16xf32>
// TIR:      %b = tir.view %[[ALL]] at 64
// TIR:      %c = tir.view %[[ALL]] at 128
func.func @nested(%x: !relay.tensor<1x16xf32>) -> (!relay.tensor<1x48xf32>, !relay.tensor<1x32xf32>) {
  %a = relay.exp %x : !relay.tensor<1x16xf32>
  %b = relay.relu %x : !relay.tensor<1x16xf32>
  %ab = relay.concat %a, %b axis 1 : !relay.tensor<1x32xf32>
  %c = relay.tanh %b : !relay.tensor<1x16xf32>
  %abc = relay.concat %ab, %c axis 1 : !relay.tensor<1x48xf32>
  %again = relay.concat %a, %c axis 1 : !relay.tensor<1x32xf32>
  %y = relay.abs %abc : !relay.tensor<1x48xf32>
  func.return %y, %again : !relay.tensor<1x48xf32>, !relay.tensor<1x32xf32>
}

// CHECK-LABEL: @copied
// CHECK-NOT: relay.join
func.func @copied(%x: !relay.tensor<2x16xf32>) -> (!relay.tensor<2x32xf32>, !relay.tensor<4x16xf32>, !relay.tensor<4x16xf32>, !relay.tensor<2x16xf32>) {
  %a = relay.exp %x : !relay.tensor<2x16xf32>
  %b = relay.relu %x : !relay.tensor<2x16xf32>
  %interleaved = relay.concat %a, %b axis 1 : !relay.tensor<2x32xf32>
  %with_input = relay.concat %a, %x axis 0 : !relay.tensor<4x16xf32>
  %with_output = relay.concat %a, %b axis 0 : !relay.tensor<4x16xf32>
  func.return %interleaved, %with_input, %with_output, %b : !relay.tensor<2x32xf32>, !relay.tensor<4x16xf32>, !relay.tensor<4x16xf32>, !relay.tensor<2x16xf32>
}
