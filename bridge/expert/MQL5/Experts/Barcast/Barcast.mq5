// Moves Barcast's positions to the targets in its signal files. One chart serves all symbols.
#property copyright "Barcast, MIT licence"
#property version "1.01"
#property description "Trades Barcast's signals for all symbols from one chart, and draws its forecast."

#include <Barcast/Signal.mqh>

#define EXPERT_VERSION "1.01"
#define TIMER_MILLISECONDS 250
#define TESTER_TIMER_SECONDS 60
#define MOST_ORDERS_AT_ONCE 100

enum ENUM_WHEN_DEAD
{
   KEEP_STOPS = 0, // Keep the positions and their stops
   FLATTEN = 1     // Close the positions
};

input string Instance = "live";                      // Instance, as in Barcast's settings
input bool AllowRealMoney = false;                   // Trade on a real-money account
input double MaxLots = 1.0;                          // Refuse a signal of more lots than this
input double MaxDailyLossPercent = 4.0;              // Daily loss cap, % of the day's opening balance (0 is none)
input int DeadAfterSeconds = 120;                    // Barcast counts as dead after this many silent seconds
input ENUM_WHEN_DEAD WhenDead = KEEP_STOPS;          // When Barcast is dead
input bool DrawForecast = true;                      // Draw the forecast
input string TesterFile = "Barcast\\tester.replay";  // Strategy Tester: the signals, under Common\Files

// Each file uses only those above it.
#include "Clock.mqh"
#include "Account.mqh"
#include "Books.mqh"
#include "Folder.mqh"
#include "Bridge.mqh"
#include "History.mqh"
#include "DailyLoss.mqh"
#include "Memory.mqh"
#include "Inbox.mqh"
#include "Replay.mqh"
#include "Positions.mqh"
#include "Orders.mqh"
#include "Exits.mqh"
#include "Entries.mqh"
#include "Reports.mqh"
#include "Chart.mqh"

// Globals outlive a change of chart, inputs or account, so every start clears them and reads the files again.
void StartAfresh()
{
   if(HoldsLock() && g_memory_loaded)
      SaveMemory();
   ReleaseLock();
   ResetClock();
   BindAccount();
   ResetBooks();
   ResetBridge();
   ResetDailyLoss();
   ResetMemory();
   ResetInbox();
   ResetReports();
}

// Reads the files. Returns whether this copy is the one in charge.
bool ReadFiles()
{
   if(!IsBoundAccount())
      StartAfresh();
   if(g_login == 0)
      return false;
   bool in_charge = TakeLock() && LoadMemory();
   ReadBridge();
   ReadInbox();
   if(!in_charge)
      return false;
   TakeSignals();
   ForgoSignalsIfWiped();
   if(g_mode == "direct")
      AllowForDirectOrders();
   return true;
}

// Sends the most urgent order, if there is one: exits and stops on any symbol come before entries.
bool SendNextOrder()
{
   ReadPositions();
   CheckDailyLoss();
   SettleLostMemory();
   int count = ArraySize(g_books);
   for(int i = 0; i < count; i++)
   {
      SettleEntry(g_books[i]);
      SettleClose(g_books[i]);
   }
   for(int i = 0; i < count; i++)
   {
      if(ReduceRisk(g_books[i]))
         return true;
   }
   for(int i = 0; i < count; i++)
   {
      if(TryEntry(g_books[i]))
         return true;
   }
   return false;
}

void Work()
{
   bool sent = true;
   // An order can take long, so everything is read again after each one.
   for(int turn = 0; sent && turn < MOST_ORDERS_AT_ONCE && !IsStopped(); turn++)
   {
      ReadClock();
      if(g_testing)
         TakeReplayedSignals();
      else if(!ReadFiles())
         return;
      sent = g_connected && IsExpertMode() && SendNextOrder();
      SaveMemory();
      WriteHeartbeat();
   }
   WriteAcknowledgements();
}

string InputFault()
{
   if(StringLen(Instance) == 0)
      return "Give the instance's name, as in Barcast's settings.";
   if(MaxLots <= 0)
      return "The cap on lots must be above 0.";
   if(MaxDailyLossPercent < 0 || MaxDailyLossPercent >= 100)
      return "The daily loss cap must be at least 0 and below 100.";
   if(DeadAfterSeconds < 10)
      return "Give Barcast at least 10 seconds before it counts as dead.";
   return "";
}

int OnInit()
{
   string fault = InputFault();
   if(StringLen(fault) > 0)
   {
      Alert("Barcast: ", fault);
      return INIT_PARAMETERS_INCORRECT;
   }
   g_testing = MQLInfoInteger(MQL_TESTER) != 0;
   StartAfresh();
   if(g_testing && !LoadReplay())
      return INIT_FAILED;
   if(g_testing ? EventSetTimer(TESTER_TIMER_SECONDS) : EventSetMillisecondTimer(TIMER_MILLISECONDS))
      return INIT_SUCCEEDED;
   Alert("Barcast: the terminal gave no timer. Attach the EA again.");
   return INIT_FAILED;
}

void OnDeinit(const int reason)
{
   EventKillTimer();
   if(HoldsLock() && g_memory_loaded)
      SaveMemory();
   ReleaseLock();
   ClearChart();
}

void OnTimer()
{
   Work();
   if(!g_testing)
      UpdateChart();
}

// A fast timer would slow the Strategy Tester, so there the ticks do most of the driving.
void OnTick()
{
   if(g_testing)
      Work();
}
